#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/hash.h"
#include "base/text.h"
#include "engine/content.h"
#include "engine/sandbox.h"

namespace kiln::engine {

// What the scheduler knows of a piece of work before it runs.
struct Work {
  std::string kind;     // "cicc": work of one kind costs alike for each byte of input.
  std::string subject;  // "csrc/norm.cu": what it is done for, the same in every checkout.
  std::string detail;   // "sm_90". With `kind` and `subject` it names the work in history.
  std::uint64_t input_bytes = 0;
  // The guess for work with no history.
  double guessed_seconds = 1;
  std::uint64_t guessed_memory_bytes = 128 << 20;
  int stage = 0;  // Its place in the subject's chain of work, which is the same for every `detail`.
  bool urgent = false;  // It starts before all other work, however short it is.
};

// One run of one program.
//
// A step without `cwd` is closed: it runs in a new folder that holds `inputs` and nothing else of
// consequence, so its result is a function of `tool`, argv[1...], `env`, `inputs` and `outputs`.
// It is cached under those, if it succeeds, and any executor may run it.
//
// A step with `cwd` is open: it reads and writes what it likes, on this machine, every time.
struct Step {
  Work work;
  Strings argv;  // argv[0] is an absolute path.
  Environment env;
  std::optional<fs::path> cwd;
  std::optional<Confinement> confinement;  // A closed step may also write in its own folder.

  // Closed steps only.
  // Every file of the program, argv[0] included, with its digest. The digests are in the key, in
  // this order, and the paths are not.
  std::vector<std::pair<fs::path, Digest>> tool;
  Files inputs;
  Strings outputs;  // A missing one is an error.
  // Outside the key: variables that only tell the program where it is installed, and links in its
  // folder (by relative name) through which diagnostics quote source lines.
  Environment unkeyed_env;
  std::map<std::string, fs::path> links;

  // Open steps only: why it has to run, for -v.
  std::string reason;
};

struct StepResult {
  int status = 0;
  std::string out;
  std::string err;
  Files outputs;
  bool cached = false;
  double seconds = 0;  // That it took when it ran.

  bool ok() const { return status == 0; }
};

}  // namespace kiln::engine
