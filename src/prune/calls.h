#pragma once

#include <unordered_map>
#include <vector>

#include "prune/demand.h"
#include "prune/requirements.h"
#include "prune/survey.h"

namespace kiln::prune {

// A name keeps every function that it could mean, and one body too many can keep thousands. Through
// `device.index()`, `Tensor::index(const List<Tensor>&)` would bring in List, IValue and the types
// of Torch's JIT. These guesses tell which functions are named but not called. Such a function
// stays declared, so a wrong guess trips a guard and changes no program.
class CallGuesser {
 public:
  CallGuesser(const Outline& outline, const Survey& survey, const Demand& demand)
      : outline_(outline), survey_(survey), demand_(demand) {}

  // kDeclared if no use of its name has a number of arguments that it takes, else `level`.
  Level IfCallable(const Decl& decl, Level level) const;

  // An argument that leads lookup to a function's namespace, or that alone picks an overload, most
  // likely has the parameter's own type. So `device_of(x)` is no call of `device_of(TensorList)`
  // while nothing has such a list. `is_visible` says that ordinary lookup finds the function.
  bool LacksArgument(DeclId id, bool is_visible);

 private:
  bool IsOneOfUnaryOverloads(DeclId id) const;

  const Outline& outline_;
  const Survey& survey_;
  const Demand& demand_;
  std::unordered_map<DeclId, std::vector<std::vector<Requirement>>> parameter_types_;
};

}  // namespace kiln::prune
