#include "fuzz.h"
#include "nix/builtins.h"
#include "nix/evaluator.h"
#include "nix/json.h"

void Fuzz(std::string_view input) {
  namespace nix = kiln::nix;
  // An internal file, unlike a user's argument, is allowed to read nothing.
  nix::Evaluator evaluator(nix::MakeGlobals,
                           {.call_depth = 200, .steps = 20'000, .memory_bytes = 16 << 20});
  evaluator.AddInternalFile("/fuzz/default.nix", input);
  nix::ToJsonText(evaluator, evaluator.Import("/fuzz/default.nix"));
}
