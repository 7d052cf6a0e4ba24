#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/files.h"
#include "engine/sandbox.h"

// Watches what a program and all that it starts read and look for in vain, through a preloaded
// library that writes a log. It needs no privilege, thread or feature of the kernel.
//
// A program that does not load the library, such as a static one, is noticed: its parent reports
// that it starts it, and it does not report that it has started. Unseen are the files that the
// dynamic loader and the C library read for themselves, and raw system calls.
namespace kiln::engine {

struct Access {
  enum Kind {
    kRead,      // Opened or executed.
    kExamined,  // Only found to be there.
    kListed,
    kMissing,
  };
  Kind kind;
  std::string path;         // As spelled. A relative one is in the folder where the command began.
  std::uint64_t inode = 0;  // Of the file that was opened, if known.
};

struct Observation {
  // In order, each once. Without what the programs made themselves, and /proc, /sys and /dev.
  std::vector<Access> accesses;
  std::set<std::string> variables;  // Those asked of getenv, if wanted.
  bool used_local_time = false;     // As compilers do for __DATE__ and __TIME__.
  std::string incomplete;           // Why something may be left out, or "".
};

class Observer {
 public:
  // Keeps its files under `scratch` if a library can be loaded from there.
  explicit Observer(const fs::path& scratch, bool wants_variables = false);

  // Prepares the variables and the sandbox of the command that runs `program`.
  void Attach(const fs::path& program, Environment& env, std::optional<Confinement>& confinement);
  // Once it has ended.
  Observation Finish(const fs::path& cwd) const;

 private:
  TempDir folder_;
  Fd log_;
  fs::path program_;
};

}  // namespace kiln::engine
