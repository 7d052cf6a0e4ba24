#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <memory_resource>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "nix/syntax.h"
#include "nix/value.h"

// A lazy evaluator for the Nix language. It has no store and no string contexts: a path in a string
// stays the path that it is, and `derivation` is left to whoever embeds it.
namespace kiln::nix {

class Evaluator;

struct Builtin {
  std::string name;
  size_t arity = 1;
  std::function<Value(Evaluator&, List arguments)> run;  // The arguments are not yet forced.
};

struct Limits {
  size_t call_depth = 10'000;
  std::uint64_t steps = 20'000'000;
  std::uint64_t memory_bytes = 512 << 20;
  std::uint64_t source_bytes = 8 << 20;
};

// From `throw` or `assert`: all that builtins.tryEval catches.
class Thrown : public InputError {
 public:
  using InputError::InputError;
};

enum class Coercion : std::uint8_t {
  kInterpolation,  // "${x}": strings, paths and sets with `outPath` or `__toString`.
  kPathName,       // The same, but a path is only named, so it need not be readable.
  kToString,       // As kPathName, and also numbers, Booleans, null and lists.
};

// Owns every value that it hands out. Failures are InputErrors with the file, the line and the
// chain of calls. Use it from one thread at a time.
class Evaluator {
 public:
  // `make_globals` gives the outermost scope: see builtins.h.
  explicit Evaluator(Attrs (*make_globals)(Evaluator&), Limits limits = {});
  ~Evaluator();
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;

  // Files. Expressions can read only what is allowed here.
  void AllowReading(const fs::path& root);
  // Only Nix files and patches.
  void AllowReadingRecipes(const fs::path& root);
  // `locate` is asked about each readable file that does not exist, and may name another for it.
  void OnMissingFile(std::function<fs::path(const fs::path&)> locate) {
    locate_ = std::move(locate);
  }
  // `path`, or what stands for it if it does not exist.
  fs::path Located(const fs::path& path) const;
  // A file of ours that exists only for `import`. `<name>` is the path "/<name>".
  void AddInternalFile(const fs::path& path, std::string_view text);
  void AddInternalValue(const fs::path& path, Value* value);
  Value* Import(const fs::path& path);
  // An expression that the user typed, who thereby allows reading the paths in it.
  Value* ParseArgument(const std::string& name, std::string text, const fs::path& folder);
  // The path that `value` names, which need not exist.
  fs::path NamedPath(Value* value);
  // The same, and it must be readable.
  fs::path ReadablePath(Value* value);
  // Every path that was put in a string, where Nix would have copied it to its store.
  const std::set<fs::path>& interpolated_paths() const { return interpolated_paths_; }

  // Evaluation.
  const Value& Force(Value* value);
  void ForceDeeply(Value* value);
  Value Call(Value* function, Value* argument);
  Value Call(Value* function, Value* first, Value* second);
  Value* CallLater(Value* function, Value* argument);

  // These force their argument, and fail unless it has that type.
  bool AsBool(Value* value) { return Expect(Force(value), Type::kBool).boolean; }
  std::int64_t AsInt(Value* value) { return Expect(Force(value), Type::kInt).integer; }
  std::string_view AsString(Value* value) { return Expect(Force(value), Type::kString).text; }
  List AsList(Value* value) { return Expect(Force(value), Type::kList).list; }
  Attrs AsAttrs(Value* value) { return Expect(Force(value), Type::kAttrs).attrs; }
  Value Expect(const Value& value, Type type);
  Value* Require(Attrs attrs, std::string_view name);

  // Operators, on known values.
  bool Equal(Value* left, Value* right);
  bool Less(const Value& left, const Value& right);
  Value Arithmetic(Expr::Kind kind, const Value& left, const Value& right);
  std::string Coerce(const Value& value, Coercion coercion);
  bool IsDerivation(const Value& value);

  // Making values.
  Value* New(const Value& value);
  Value MakeString(std::string_view text);
  Value MakePath(std::string_view text);
  Value MakeList(List elements);
  Value MakeAttrs(std::vector<Attr> attrs);  // Of two with one name the first wins.
  Value MakeBuiltin(Builtin builtin);

  // For builtins, whose work and temporary memory count against the limits too.
  void CountSteps(std::uint64_t steps = 1);
  void CheckRoomFor(std::uint64_t count, std::uint64_t bytes_each = 1);
  [[noreturn]] void Fail(const std::string& message, const std::string& hint = "") const;
  [[noreturn]] void Throw(const std::string& message) const;

 private:
  class Frame;

  template <typename T>
  std::span<T> Allocate(size_t count) {
    CheckRoomFor(count, sizeof(T));
    allocated_bytes_ += count * sizeof(T);
    T* items = static_cast<T*>(arena_.allocate(count * sizeof(T) + 1, alignof(T)));
    std::uninitialized_fill_n(items, count, T{});
    return {items, count};
  }

  Value* Load(Source source, const fs::path& folder);
  void CheckReadable(const fs::path& path) const;
  std::string WithLocation(const std::string& message) const;
  std::string Describe(const Value& value);
  void ForceDeeply(Value* value, std::set<const Value*>& seen);
  bool EqualAttrs(const Value& left, const Value& right);
  std::string CoerceAttrs(const Value& value, Coercion coercion);
  std::string CoerceList(List list);

  Scope* NewScope(Scope* parent, size_t slots);
  Value* Delay(const Expr& expr, Scope* scope);
  Value Eval(const Expr& expr, Scope* scope);
  Value EvalAs(Type type, const Expr& expr, Scope* scope);
  Value EvalVariable(const Expr& expr, Scope* scope);
  Value EvalText(const Expr& expr, Scope* scope);
  Value EvalList(const Expr& expr, Scope* scope);
  Scope* EvalRecursiveScope(const Expr& expr, Scope* scope);
  Value EvalAttrs(const Expr& expr, Scope* scope);
  Value EvalSelect(const Expr& expr, Scope* scope);
  Value EvalLogic(const Expr& expr, Scope* scope);
  Value EvalBinary(const Expr& expr, Scope* scope);
  Value Add(const Value& left, const Value& right);
  Value Update(Attrs left, Attrs right);
  Value Apply(const Value& function, Value* argument);
  Value ApplyBuiltin(const Value::Partial& partial, Value* argument);
  Scope* BindArguments(const Value::Closure& lambda, Value* argument);

  Limits limits_;
  std::pmr::monotonic_buffer_resource arena_;
  std::uint64_t allocated_bytes_ = 0;
  std::uint64_t steps_ = 0;
  std::vector<Position> calls_;  // Of the calls in progress, outermost first.
  Position position_;            // Of the operation in progress.

  std::deque<SyntaxTree> trees_;
  std::deque<Builtin> builtins_;
  Attrs globals_;
  Scope* global_scope_ = nullptr;
  std::vector<fs::path> readable_roots_;
  std::vector<fs::path> recipe_roots_;
  std::function<fs::path(const fs::path&)> locate_;
  std::map<fs::path, std::string_view> internal_files_;
  std::map<fs::path, Value*> imports_;
  std::set<fs::path> interpolated_paths_;
};

}  // namespace kiln::nix
