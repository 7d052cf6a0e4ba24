#pragma once

#include <string>

#include "base/environment.h"
#include "base/text.h"

// A compiler inherits more from its caller than arguments, a folder and variables. After
// `unshare -m`, `nice` or `umask 077` in the command, the server would read other files, take the
// CPU from other work, or write a file that all can read. So a shim compares its own context with
// the one that the command started in, and asks the server only if nothing has changed.
namespace kiln::shim {

// This process's context, as a word for kContextVariable.
std::string OwnContext();

enum class Place {
  kServer,
  kOwnProcess,  // With an engine of its own, whose steps inherit the context.
  kCompiler,    // Unaided: another user would write in our store, or limits would hit the engine.
};

// Where a call can be served, for a command that started in the context `start`.
Place PlaceFor(const std::string& start);

// The N of an enclosing `make -jN`, or 0 if no jobserver is named.
int JobserverSize(const Environment& env);
// Whether the call may take job slots from make itself, as a link of LTO objects does.
bool MayUseJobserver(const Strings& argv, const Environment& env);
// For steps, which do not inherit the jobserver's descriptors.
Environment WithoutJobserver(Environment env);

}  // namespace kiln::shim
