#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

using Environment = std::map<std::string, std::string, std::less<>>;

Environment CurrentEnvironment();
// The value of `name`, or "" if it is not set.
std::string Lookup(const Environment& environment, std::string_view name);
// Finds an executable as a shell would, on that environment's PATH. The result is absolute; links
// are not resolved, since compilers and interpreters go by the name they were started under.
std::optional<std::filesystem::path> FindProgram(std::string_view name,
                                                 const Environment& environment);

}  // namespace kiln
