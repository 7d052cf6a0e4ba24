#pragma once

#include <optional>
#include <string_view>

#include "base/text.h"

// What a recipe's phases cannot do well in the shell. They run `torchkiln --recipe-tool NAME ...`,
// inside their sandbox. This is no interface for users.
namespace kiln::project::recipe {

// Lists the paths that stand for many packages, such as /usr. No reference to those is removed.
constexpr const char* kSharedPrefixesVariable = "TORCHKILN_SHARED_PREFIXES";

// The exit status, if the command line asks for one of the tools.
std::optional<int> RunIfRecipeTool(int argc, char** argv);

// Has the torchkiln that runs the phases show a warning.
void WarnFromTool(std::string_view message);

// The tools. Each throws Error.
void Substitute(const Strings& arguments);        // FROM TO OPERATION...
void PrintWheelRequest(const Strings& flags);     // For build_wheel.py, from pypaBuildFlags.
void EditDependencies(const Strings& arguments);  // WHEEL RELAXED REMOVED
void InstallWheel(const Strings& arguments);      // WHEEL PREFIX SITE_PACKAGES PYTHON PYTHONPATH
void PackWheel(const Strings& arguments);  // SITE_PACKAGES FOLDER ORIGINAL_WHEEL DRIVER_FOLDER
void Build2cmake(const Strings& arguments);
void KernelAbiCheck(const Strings& arguments);
// KIND PATH. Prints ELF files and archives, each with a NUL after it. The kinds are "any", "debug"
// (it has such data), "dynamic", and "spare-runpath" (a folder there has nothing that it needs).
void ListNativeFiles(const Strings& arguments);
void RemoveReferences(const Strings& arguments);   // -t PATH... FILE...
void RunLlvmProgram(const Strings& arguments);     // NAME ARGUMENT...
void RewriteMachOPaths(const Strings& arguments);  // FILE...

// Requires-Dist lines, without the versions of the `relaxed` and without the `removed`. Names
// match whole and normalised; "1", which is how a recipe's `true` arrives, matches all.
Strings EditRequirements(const Strings& requirements, const Strings& relaxed,
                         const Strings& removed);

}  // namespace kiln::project::recipe
