#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "compile/command/invocation.h"
#include "compile/request.h"

// --shard K/N: N jobs run the same build, and each compiles only its share of the sources into a
// cache that all can read. They never talk to each other, so who owns a command has to follow from
// its key alone, which is the same on every machine, and never from history or from what is cached.
//
// A build system asks for one command after another, and stops at the first that fails. So another
// job's command seems to succeed, and gives an empty file: a placeholder, which is never cached.
// What such a build ends with is thrown away.
namespace kiln::compile {

class Shard {
 public:
  // "2/3". Throws InputError.
  explicit Shard(std::string_view text);

  // Where all the commands are known at once, deals them out in turn, the longest first. Any other
  // goes by its hash, which evens out only over many sources.
  void Deal(std::vector<std::pair<double, Digest>> seconds_and_keys);
  // Whether the command is to give a placeholder. What only tries out the compiler never does.
  bool LeavesOut(const Request& request, const Invocation& invocation, const Digest& key);
  // Tells it that a command which it did not leave out has failed.
  void NoteFailure(const Request& request, const Invocation& invocation);

  // Whether a script that failed may just have met a placeholder, as by running a tool that it had
  // linked from some.
  bool ExcusesFailure() const { return gave_placeholder_ && !own_source_failed_; }
  std::string Text() const;

 private:
  unsigned index_ = 0;  // From 0.
  unsigned count_ = 0;
  std::atomic<bool> gave_placeholder_ = false;
  std::atomic<bool> own_source_failed_ = false;
  std::mutex mutex_;
  std::map<Digest, unsigned> dealt_;
};

}  // namespace kiln::compile
