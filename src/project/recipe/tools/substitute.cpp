#include <fmt/core.h>

#include "base/error.h"
#include "base/files.h"
#include "project/recipe/tools/tools.h"

namespace kiln::project::recipe {
namespace {

std::string ReplaceOrComplain(const std::string& text, const std::string& file,
                              const std::string& mode, std::string from, std::string to) {
  if (from.empty()) throw Error(fmt::format("substitute: the pattern after {} is empty", mode));
  if (!Contains(text, from) && Contains(text, "\r\n")) {  // A checkout with Windows line ends.
    from = ReplaceAll(from, "\n", "\r\n");
    to = ReplaceAll(to, "\n", "\r\n");
  }
  if (Contains(text, from) || from == to || mode == "--replace-quiet")
    return ReplaceAll(text, from, to);
  const std::string message = fmt::format("{} '{}' matches nothing in {}", mode, from, file);
  if (mode == "--replace-fail") {
    throw Error(message, "the source may not be the version that the recipe was written for");
  }
  WarnFromTool(message);
  return text;
}

}  // namespace

void Substitute(const Strings& arguments) {
  const std::string& file = arguments.at(0);
  const fs::path target = arguments.at(1);
  std::string text = ReadFile(file);
  if (text.find('\0') != std::string::npos) {
    throw Error(fmt::format("substitute: {} holds a NUL byte, so it is not text", file));
  }
  for (size_t i = 2; i < arguments.size(); i += 3) {
    const std::string& mode = arguments[i];
    const bool replaces = mode == "--replace" || mode == "--replace-fail" ||
                          mode == "--replace-warn" || mode == "--replace-quiet";
    if (!replaces && mode != "--subst-var-by") {
      throw Error(fmt::format("substitute: unknown option '{}'", mode),
                  "check the quoting of the pattern before it");
    }
    if (i + 2 >= arguments.size())
      throw Error(fmt::format("substitute: {} takes two values", mode));
    text = replaces ? ReplaceOrComplain(text, file, mode, arguments[i + 1], arguments[i + 2])
                    : ReplaceAll(text, "@" + arguments[i + 1] + "@", arguments[i + 2]);
  }
  std::error_code error;
  const fs::file_status before = fs::status(target, error);
  fs::permissions(target, fs::perms::owner_write, fs::perm_options::add, error);
  WriteFile(Absolute(target), text);
  if (fs::is_regular_file(before))
    fs::permissions(target, before.permissions() | fs::perms::owner_write);
}

}  // namespace kiln::project::recipe
