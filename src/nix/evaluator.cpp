// The evaluator's memory, limits, errors and files.

#include "nix/evaluator.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/text.h"
#include "nix/stack.h"

namespace kiln::nix {
namespace {

constexpr std::uint64_t kStepsBetweenInterruptChecks = 1 << 14;
constexpr size_t kMostCallsShown = 8;

fs::path ResolveLinks(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(path, error);
  return error ? path : real;
}

}  // namespace

Evaluator::Evaluator(Attrs (*make_globals)(Evaluator&), Limits limits) : limits_(limits) {
  globals_ = make_globals(*this);
  global_scope_ = NewScope(nullptr, globals_.size());
  std::ranges::transform(globals_, global_scope_->slots.begin(), &Attr::value);
}

Evaluator::~Evaluator() = default;

void Evaluator::AllowReading(const fs::path& root) {
  readable_roots_.push_back(ResolveLinks(root));
}

void Evaluator::AllowReadingRecipes(const fs::path& root) {
  recipe_roots_.push_back(ResolveLinks(root));
}

fs::path Evaluator::Located(const fs::path& path) const {
  std::error_code error;
  return locate_ && !fs::exists(fs::symlink_status(path, error)) ? locate_(path) : path;
}

void Evaluator::AddInternalFile(const fs::path& path, std::string_view text) {
  internal_files_[path] = text;
}

void Evaluator::AddInternalValue(const fs::path& path, Value* value) { imports_[path] = value; }

void Evaluator::CheckReadable(const fs::path& path) const {
  const fs::path real = ResolveLinks(path);
  const auto holds_it = [&](const fs::path& root) { return IsWithin(real, root); };
  if (std::ranges::any_of(readable_roots_, holds_it)) return;
  std::error_code error;
  const bool is_recipe =
      std::ranges::count(Strings{".nix", ".patch", ".diff"}, real.extension().native()) > 0;
  if (is_recipe && !fs::is_directory(real, error) && std::ranges::any_of(recipe_roots_, holds_it)) {
    return;
  }
  if (path.string().starts_with("/<")) {
    Fail(fmt::format("{} is not available without Nix", path.string().substr(1)),
         "take what you need from it as an argument of the recipe");
  }
  Fail(fmt::format("cannot read {}{}: it is outside the recipe's tree", path.string(),
                   real == path ? "" : fmt::format(" (a link to {})", real.string())),
       "move it beside the recipe, or pass it with --arg NAME=PATH");
}

fs::path Evaluator::NamedPath(Value* value) {
  const std::string name = Coerce(Force(value), Coercion::kPathName);
  if (!name.starts_with('/')) Fail(fmt::format("'{}' is not an absolute path", name));
  return Absolute(name);
}

fs::path Evaluator::ReadablePath(Value* value) {
  fs::path path = NamedPath(value);
  if (!internal_files_.contains(path) && !imports_.contains(path)) CheckReadable(path);
  return path;
}

Value* Evaluator::Load(Source source, const fs::path& folder) {
  SyntaxTree& tree = trees_.emplace_back(SyntaxTree{std::move(source)});
  Parse(tree, folder);
  allocated_bytes_ += tree.nodes.size() * sizeof(Expr);
  ResolveVariables(tree, globals_);
  return Delay(*tree.root, global_scope_);
}

Value* Evaluator::Import(const fs::path& path) {
  if (const auto known = imports_.find(path); known != imports_.end()) return known->second;
  if (const auto file = internal_files_.find(path); file != internal_files_.end()) {
    return imports_[path] = Load({path, std::string(file->second), true}, path.parent_path());
  }
  std::error_code error;
  const bool absent_folder =
      !path.has_extension() && !fs::exists(path, error) && !path.native().starts_with("/<");
  if (absent_folder || fs::is_directory(path, error)) return Import(path / "default.nix");
  CheckReadable(path);
  const fs::path content = Located(path);
  if (!fs::is_regular_file(content, error)) {
    Fail(fmt::format("cannot import {}: there is no such file", path.string()),
         "copy the recipe's whole folder");
  }
  if (fs::file_size(content) > limits_.source_bytes) {
    Fail(fmt::format("{} is larger than the limit of {} for a Nix file", path.string(),
                     FormatSize(limits_.source_bytes)));
  }
  // As in Nix, a link to a file is followed, and one to a folder on the way is not.
  const fs::path file = fs::is_symlink(path) ? ResolveLinks(path) : path;
  return imports_[path] = Load({path, ReadTextFile(content)}, file.parent_path());
}

Value* Evaluator::ParseArgument(const std::string& name, std::string text, const fs::path& folder) {
  Value* value = Load({name, std::move(text)}, folder);
  for (const Expr& node : trees_.back().nodes) {
    if (node.literal.type == Type::kPath) AllowReading(node.text);
  }
  return value;
}

Value* Evaluator::New(const Value& value) { return &(Allocate<Value>(1)[0] = value); }

Scope* Evaluator::NewScope(Scope* parent, size_t slots) {
  return &(Allocate<Scope>(1)[0] = {parent, Allocate<Value*>(slots)});
}

Value Evaluator::MakeString(std::string_view text) {
  const std::span<char> copy = Allocate<char>(text.size());
  std::ranges::copy(text, copy.begin());
  return Value::StringView({copy.data(), copy.size()});
}

Value Evaluator::MakePath(std::string_view text) {
  return Value::PathView(MakeString(Absolute(text, "/").string()).text);
}

Value Evaluator::MakeList(List elements) {
  const std::span<Value*> copy = Allocate<Value*>(elements.size());
  std::ranges::copy(elements, copy.begin());
  return Value::ListView(copy);
}

Value Evaluator::MakeAttrs(std::vector<Attr> attrs) {
  if (!std::ranges::is_sorted(attrs, {}, &Attr::name)) {
    std::ranges::stable_sort(attrs, {}, &Attr::name);
  }
  const auto same_name = [](const Attr& a, const Attr& b) { return a.name == b.name; };
  attrs.erase(std::unique(attrs.begin(), attrs.end(), same_name), attrs.end());
  const std::span<Attr> copy = Allocate<Attr>(attrs.size());
  std::ranges::copy(attrs, copy.begin());
  return Value::AttrsView(copy);
}

Value Evaluator::MakeBuiltin(Builtin builtin) {
  return {.type = Type::kBuiltin, .partial = {&builtins_.emplace_back(std::move(builtin)), {}}};
}

void Evaluator::CountSteps(std::uint64_t steps) {
  steps_ += steps;
  if (steps_ > limits_.steps) {
    Fail(fmt::format("evaluation did not end within the limit of {} steps", limits_.steps),
         "look for a recursion that branches without end");
  }
  if (steps_ % kStepsBetweenInterruptChecks < steps) ThrowIfInterrupted();
  if (StackIsLow()) Fail("infinite recursion, or values that are nested too deeply");
}

void Evaluator::CheckRoomFor(std::uint64_t count, std::uint64_t bytes_each) {
  const std::uint64_t room =
      limits_.memory_bytes - std::min(limits_.memory_bytes, allocated_bytes_);
  if (count <= room / bytes_each) return;
  Fail(fmt::format("evaluation needs more than the limit of {} of memory",
                   FormatSize(limits_.memory_bytes)),
       "look for a list or a string that grows without end");
}

std::string Evaluator::WithLocation(const std::string& message) const {
  std::vector<Position> chain;
  const auto add = [&](Position position) {
    const auto same = [&](Position other) {
      return other.source == position.source && other.offset == position.offset;
    };
    if (position.source == nullptr || position.source->internal) return;
    if (chain.size() <= kMostCallsShown && std::ranges::none_of(chain, same)) {
      chain.push_back(position);
    }
  };
  add(position_);
  std::for_each(calls_.rbegin(), calls_.rend(), add);
  if (chain.empty()) {
    return position_.source == nullptr ? message
                                       : fmt::format("{} (in {})", message, position_.ToString());
  }
  std::string text = fmt::format("{}: {}", chain[0].ToString(), message);
  for (size_t i = 1; i < chain.size(); ++i) text += "\n  called from " + chain[i].ToString();
  return text;
}

void Evaluator::Fail(const std::string& message, const std::string& hint) const {
  throw InputError(WithLocation(message), hint);
}

void Evaluator::Throw(const std::string& message) const { throw Thrown(WithLocation(message)); }

}  // namespace kiln::nix
