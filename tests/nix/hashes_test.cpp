#include "nix/hashes.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace kiln::nix {
namespace {

// The expected values are those of `nix hash path`.
TEST(Hashes, OfTrees) {
  const TempDir root;
  const Hash empty = HashOfTree("sha256", root.path());
  EXPECT_EQ(empty.Sri(), "sha256-pQpattmS9VmO3ZIQUFn66az8GSmB4IvYhTTCFn6SUmo=");
  EXPECT_EQ(empty.Base32(), "0sjjj9z1dhilhpc8pq4154czrb79z9cm044jvn75kxcjv6v5l2m5");

  WriteFile(root / "B", "B");
  WriteFile(root / "a.txt", "");
  WriteFile(root / "sub/run.sh", "#!/bin/sh\n", true);
  WriteFile(root / "sub.c", "12345678");
  MakeDirectories(root / "sub/empty");
  fs::create_symlink("sub/run.sh", root / "link");
  EXPECT_EQ(HashOfTree("sha256", root.path()).Sri(),
            "sha256-XJsCK207Q3eWG8CtLARIDJ041k2luvVomJdmYS4hpPw=");
}

TEST(Hashes, EverySpellingParses) {
  for (const std::string algorithm : {"md5", "sha1", "sha256", "sha512"}) {
    const Hash hash = HashOf(algorithm, "text");
    EXPECT_EQ(Hash::Parse(hash.Sri()), hash);
    EXPECT_EQ(Hash::Parse(hash.Hex(), algorithm), hash);
    EXPECT_EQ(Hash::Parse(hash.Base32(), algorithm), hash);
    EXPECT_EQ(Hash::Parse(algorithm + ":" + hash.Base32()), hash);
  }
  for (const char* text : {"sha256-short", "crc-AAAA", "no algorithm"}) {
    EXPECT_THROW(Hash::Parse(text), InputError) << text;
  }
}

}  // namespace
}  // namespace kiln::nix
