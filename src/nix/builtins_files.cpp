#include <fmt/format.h>

#include "nix/builtins.h"
#include "nix/hashes.h"

namespace kiln::nix {
namespace {

Value FileType(const fs::path& path) {
  switch (fs::symlink_status(path).type()) {
    case fs::file_type::regular: return Value::StringView("regular");
    case fs::file_type::directory: return Value::StringView("directory");
    case fs::file_type::symlink: return Value::StringView("symlink");
    default: return Value::StringView("unknown");
  }
}

std::string ContentOf(Evaluator& e, Value* value) {
  const fs::path path = e.Located(e.ReadablePath(value));
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) e.Fail(fmt::format("cannot read {}: {}", path.string(), error.message()));
  e.CheckRoomFor(size);
  e.CountSteps(size / 16);
  return ReadFile(path);
}

Value ReadDir(Evaluator& e, List args) {
  const fs::path path = e.ReadablePath(args[0]);
  std::error_code error;
  std::vector<Attr> entries;
  for (const fs::path& entry : fs::directory_iterator(path, error)) {
    entries.push_back({e.MakeString(entry.filename().string()).text, e.New(FileType(entry))});
  }
  if (error) e.Fail(fmt::format("cannot list {}: {}", path.string(), error.message()));
  return e.MakeAttrs(std::move(entries));
}

Value PathExists(Evaluator& e, List args) {
  const fs::path path = e.Located(e.ReadablePath(args[0]));
  const bool wants_folder = args[0]->type == Type::kString &&
                            (args[0]->text.ends_with('/') || args[0]->text.ends_with("/."));
  std::error_code error;
  return Value::Bool(wants_folder ? fs::is_directory(path, error)
                                  : fs::exists(fs::symlink_status(path, error)));
}

Value BaseNameOf(Evaluator& e, List args) {
  std::string path = e.Coerce(e.Force(args[0]), Coercion::kPathName);
  if (path.ends_with('/')) path.pop_back();
  return e.MakeString(path.substr(path.rfind('/') + 1));
}

Value DirOf(Evaluator& e, List args) {
  const std::string path = e.Coerce(e.Force(args[0]), Coercion::kPathName);
  const size_t slash = path.rfind('/');
  const std::string folder =
      slash == std::string::npos ? "." : path.substr(0, slash == 0 ? 1 : slash);
  return args[0]->type == Type::kPath ? e.MakePath(folder) : e.MakeString(folder);
}

// Where Nix makes a filtered copy, the whole tree stands in for it.
Value WholeTree(Evaluator& e, Value* path) {
  return e.MakeString(
      e.Coerce(e.MakePath(e.ReadablePath(path).string()), Coercion::kInterpolation));
}

}  // namespace

std::vector<Builtin> FileBuiltins() {
  return {
      {"import", 1,
       [](Evaluator& e, List args) { return e.Force(e.Import(e.NamedPath(args[0]))); }},
      {"readFile", 1, [](Evaluator& e, List args) { return e.MakeString(ContentOf(e, args[0])); }},
      {"readFileType", 1,
       [](Evaluator& e, List args) { return FileType(e.ReadablePath(args[0])); }},
      {"toPath", 1,
       [](Evaluator& e, List args) { return e.MakeString(e.ReadablePath(args[0]).native()); }},
      {"readDir", 1, ReadDir},
      {"pathExists", 1, PathExists},
      {"baseNameOf", 1, BaseNameOf},
      {"dirOf", 1, DirOf},
      {"hashFile", 2,
       [](Evaluator& e, List args) {
         return e.MakeString(HashOf(e.AsString(args[0]), ContentOf(e, args[1])).Hex());
       }},
      {"path", 1,
       [](Evaluator& e, List args) { return WholeTree(e, e.Require(e.AsAttrs(args[0]), "path")); }},
      {"filterSource", 2, [](Evaluator& e, List args) { return WholeTree(e, args[1]); }},
      // As in Nix's pure mode: a recipe means the same in every shell.
      {"getEnv", 1, [](Evaluator&, List) { return Value::StringView(""); }},
  };
}

}  // namespace kiln::nix
