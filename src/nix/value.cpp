#include "nix/value.h"

#include <fmt/format.h>

#include <algorithm>

namespace kiln::nix {

int Position::Line() const {
  const std::string_view before = std::string_view(source->text).substr(0, offset);
  return 1 + static_cast<int>(std::ranges::count(before, '\n'));
}

int Position::Column() const {
  const size_t newline = std::string_view(source->text).substr(0, offset).rfind('\n');
  return static_cast<int>(newline == std::string_view::npos ? offset + 1 : offset - newline);
}

std::string Position::ToString() const {
  return fmt::format("{}:{}:{}", source->name, Line(), Column());
}

const Attr* Find(Attrs attrs, std::string_view name) {
  const auto found = std::ranges::lower_bound(attrs, name, {}, &Attr::name);
  return found != attrs.end() && found->name == name ? &*found : nullptr;
}

std::string_view TypeName(Type type) {
  switch (type) {
    case Type::kNull: return "null";
    case Type::kBool: return "bool";
    case Type::kInt: return "int";
    case Type::kFloat: return "float";
    case Type::kString: return "string";
    case Type::kPath: return "path";
    case Type::kList: return "list";
    case Type::kAttrs: return "set";
    case Type::kLambda:
    case Type::kBuiltin: return "lambda";
    default: return "thunk";
  }
}

}  // namespace kiln::nix
