#include "base/process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"

namespace kiln {
namespace {

TEST(Process, CapturesStreamsAndStatus) {
  const ProcessResult result = RunProcess(
      {.argv = {"sh", "-c", "cat; echo $PWD >&2; exit 3"}, .cwd = "/usr", .input = "in"});
  EXPECT_EQ(result.status, 3);
  EXPECT_EQ(result.out, "in");
  EXPECT_EQ(result.err, "/usr\n");
}

TEST(Process, DoesNotWaitForWhatTheCommandLeftRunning) {
  const ProcessResult result =
      RunProcess({.argv = {"sh", "-c", "sleep 600 & echo done"}, .timeout_seconds = 60});
  EXPECT_FALSE(result.timed_out);
  EXPECT_EQ(result.out, "done\n");
}

TEST(Process, TimesOut) {
  EXPECT_TRUE(RunProcess({.argv = {"sleep", "600"}, .timeout_seconds = 0.05}).timed_out);
}

TEST(Process, GetsNoDescriptorButItsStreams) {
  const Fd inherited(fcntl(STDERR_FILENO, F_DUPFD, 20));
  EXPECT_EQ(RunChecked({.argv = {"sh", "-c", "ls /proc/$$/fd; :"}}), "0\n1\n2\n");
}

TEST(Process, AMissingProgramIsAnError) {
  EXPECT_THROW(RunProcess({.argv = {"/no/such/program"}}), Error);
  EXPECT_THROW(RunProcess({.argv = {"no-such-program-anywhere"}}), Error);
}

TEST(Hash, AgreesWithSha256sum) {
  const std::string expected = RunChecked({.argv = {"sha256sum"}, .input = "kiln"}).substr(0, 64);
  EXPECT_EQ(HashBytes("kiln").Hex(), expected);
  EXPECT_EQ(Digest::FromHex(expected), HashBytes("kiln"));
}

}  // namespace
}  // namespace kiln
