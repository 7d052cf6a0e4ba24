#include "compile/cache/command_key.h"

#include "base/version.h"
#include "compile/drivers/module_id.h"

namespace kiln::compile {
namespace {

class KeyWriter {
 public:
  KeyWriter(store::Store& store, const Request& request, const PathMap& map)
      : store_(store), request_(request), map_(map) {}

  void Add(std::string_view field) { hasher_.Add(field); }
  void AddPath(std::string_view path) { hasher_.Add(map_.Anchor(path)); }

  // A driver acts by its name too: gcc and g++ may be one file.
  void AddProgram(const std::string& name) {
    const std::optional<fs::path> program = FindProgram(name, request_.env);
    hasher_.Add(fs::path(name).filename().native());
    hasher_.Add(program ? store_.FileDigest(*program).value_or(Digest{}) : Digest{});
    if (program) hasher_.Add(map_.Map(program->native()));
  }

  void AddOption(const Argument& option) {
    if (option.StartsWith({"-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map="})) {
      const std::size_t from = option.name.find('=') + 1;
      const std::size_t to = std::max(from, option.name.rfind('='));
      Add(option.name.substr(0, from) + map_.Map(option.name.substr(from, to - from)));
      return Add(option.name.substr(to));
    }
    Add(option.name);
    if (option.name.starts_with("-fuse-ld=")) return AddProgram("ld." + option.name.substr(9));
    if (option.name == "-ccbin") return AddHostCompiler(option.value);
    option.NamesPath() ? AddPath(option.value) : Add(option.value);
    if (Contains(option.name + option.value, "=native")) hasher_.Add(ProcessorDigest());
  }

  void AddHostCompiler(const std::string& ccbin) {
    std::error_code error;
    const fs::path path = request_.cwd / ccbin;
    AddProgram(fs::is_directory(path, error) ? (path / "gcc").string()
               : Contains(ccbin, "/")        ? path.string()
                                             : ccbin);
  }

  void AddVariables(const StepEnvironment& env, bool links) {
    for (const auto& [name, value] : env.keyed) Add(name + "=" + value);
    for (const auto& [name, value] : env.searches) {
      if (name == "LIBRARY_PATH" && !links) continue;
      Add(name);
      for (const std::string& folder : Split(value, ':')) AddPath(folder);
    }
  }

  Digest Finish() const { return hasher_.Finish(); }

 private:
  store::Store& store_;
  const Request& request_;
  const PathMap& map_;
  Hasher hasher_;
};

}  // namespace

Digest CommandKey(Services& services, const Request& request, const Invocation& invocation,
                  const PathMap& map) {
  KeyWriter key(services.engine.store(), request, map);
  key.Add(ProgramDigest());
  const bool links = invocation.action == Action::kLinkShared;
  key.Add(links                     ? "link"
          : !services.options.prune ? "plain"
          : services.options.verify ? "verified"
                                    : "pruned");
  key.AddProgram(request.argv[0]);
  key.AddProgram(links ? "ld" : "as");
  for (const Argument& option : invocation.options) key.AddOption(option);
  if (links) {
    key.Add(fs::path(invocation.output).filename().native());  // It names the base version.
  } else {
    key.Add(invocation.language);
    key.Add(services.options.kernels.Key());
    key.Add(services.options.prune_own_headers ? "own headers" : "");
    key.AddPath(invocation.source);
    // A compile from the source's own text tells us only of the headers that it is asked about.
    key.Add(invocation.depfile && !invocation.depfile->system_headers ? "-MMD" : "");
  }
  const StepEnvironment env = StepEnvironment::Of(request);
  if (invocation.action == Action::kCompileHip) key.Add(PlaceOfModule(request, invocation, map));
  if (invocation.action == Action::kCompileCuda) {
    key.Add(PlaceOfModule(request, invocation, map));
    const std::string ccbin = Lookup(env.searches, "NVCC_CCBIN");
    if (!HasArgument(invocation.options, {"-ccbin"}))
      key.AddHostCompiler(ccbin.empty() ? "gcc" : ccbin);
  }
  key.AddVariables(env, links);
  return key.Finish();
}

Digest PreprocessKey(const Job& job, const fs::path& driver, const Arguments& options) {
  KeyWriter key(job.services.engine.store(), job.request, job.map);
  key.Add(ProgramDigest());
  key.AddProgram(driver);
  for (const Argument& option : options) key.AddOption(option);
  for (const Root& root : job.map.roots()) key.Add(root.name);
  key.AddPath(".");
  key.AddPath(job.invocation.source);
  key.AddVariables(job.env, false);
  return key.Finish();
}

}  // namespace kiln::compile
