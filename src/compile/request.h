#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"
#include "engine/sandbox.h"

namespace kiln::compile {

// A folder whose location must not matter. Keys and results call it `_kiln/<name>`. The roots of
// Torch, Python and the CUDA toolkit are found from the command; callers name the others, such as
// "source" and "build". Of two nested roots the inner one wins.
struct Root {
  std::string name;
  fs::path path;
};

// One call of nvcc or of a C or C++ compiler, to compile, to link or to do anything else.
struct Request {
  Strings argv;  // argv[0] is the absolute path of the real compiler.
  fs::path cwd;
  Environment env;
  std::vector<Root> roots;
  std::optional<engine::Confinement> confinement;
  // A guess at a call that is yet to come. It only fills the cache: it writes nothing, and gives up
  // where it would have to run the command as it is.
  bool ahead = false;
};

// A file that the command would have written.
struct Product {
  fs::path path;  // Absolute.
  std::string bytes;
  bool executable = false;
};

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
  // For the caller to write, so that a confined caller can write only where it may. Empty if the
  // command ran as it is and wrote its own files.
  std::vector<Product> products;
  // Names all that the result depends on: see Compiler::StillHolds. Absent if that is unknown.
  std::optional<std::string> receipt;

  bool ok() const { return status == 0; }
};

void WriteProducts(const std::vector<Product>& products);

}  // namespace kiln::compile
