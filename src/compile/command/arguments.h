#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/text.h"
#include "engine/sandbox.h"

namespace kiln::compile {

enum class Driver { kHost, kNvcc };

Driver DriverOf(const fs::path& program);

// One option with its value, or one input file, in a canonical spelling: `-I dir`, `-Idir` and
// nvcc's `--include-path=dir` all have the name "-I".
struct Argument {
  std::string name;  // Empty for an input file.
  std::string value;
  bool has_value = false;

  bool IsInput() const { return name.empty(); }
  bool Is(std::initializer_list<std::string_view> names) const;
  bool StartsWith(std::initializer_list<std::string_view> prefixes) const;
  // Whether `value` is a file or folder that the compiler searches or reads.
  bool NamesPath() const;
  void AppendTo(Strings& argv) const;
  bool operator==(const Argument&) const = default;
};

using Arguments = std::vector<Argument>;

// The argument that begins at words[at], in one word or two; `at` moves past it. Nothing for an
// option that lacks its value.
std::optional<Argument> NextArgument(Driver driver, const Strings& words, std::size_t& at);

// `words` leaves out the program. Response files are read relative to `cwd` and through the
// sandbox, or left as they are if `cwd` is empty. Throws Unsupported for an option without its
// value or an unreadable file.
Arguments ParseArguments(Driver driver, const Strings& words, const fs::path& cwd,
                         const std::optional<engine::Confinement>& confinement = {});

// A file that a command names, as the command would find it. Only a regular file of at most `limit`
// bytes is read.
fs::path LocateForCommand(const fs::path& path,
                          const std::optional<engine::Confinement>& confinement);
std::optional<std::string> ReadForCommand(const fs::path& path, std::uint64_t limit,
                                          const std::optional<engine::Confinement>& confinement);

bool HasArgument(const Arguments& arguments, std::initializer_list<std::string_view> names);
// The value of the last option of that name, or "".
std::string ValueOf(const Arguments& arguments, std::string_view name);
Strings ToWords(const Arguments& arguments);

}  // namespace kiln::compile
