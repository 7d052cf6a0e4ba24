#pragma once

#include "compile/command/arguments.h"

// A command is split and cached only if every option in it is known to be harmless: it writes no
// other file, and means the same for preprocessed text. The lists are in data/understood.txt.
namespace kiln::compile {

// Both throw Unsupported, naming the first option that is not. The options are an Invocation's.
void CheckHostOptions(const Arguments& options);
void CheckNvccOptions(const Arguments& options);

bool AreLinkOptionsUnderstood(const Arguments& arguments);

}  // namespace kiln::compile
