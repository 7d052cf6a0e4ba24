#include "project/single_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <vector>

#include "audit/check.h"
#include "base/error.h"
#include "compile/cache/real_paths.h"
#include "compile/command/clangd.h"

namespace kiln::project {
namespace {

std::string ModuleNameOf(const fs::path& source) {
  std::string name = source.stem();
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return std::isdigit(static_cast<unsigned char>(name.at(0))) != 0 ? "_" + name : name;
}

toolchain::Toolchain ToolsForFile(const Context& context) {
  toolchain::Selection selection = context.options.toolchain;
  const bool for_gpu = fs::path(context.options.source).extension() == ".cu";
  if (selection.backend.empty()) selection.backend = for_gpu ? "cuda" : "cpu";
  toolchain::Toolchain tools = toolchain::Discover(context.store, selection, context.env);
  if (for_gpu && !tools.cuda) {
    throw InputError(context.options.source + " can be built by itself only for CUDA",
                     "leave out --backend, or start a kernel project with `torchkiln init`");
  }
  return tools;
}

// The compile, then the link, both to be run in the folder that gets the module.
std::vector<Strings> CommandsForFile(const Context& context, const toolchain::Toolchain& tools) {
  const toolchain::Torch& torch = tools.python.RequireTorch();
  const fs::path source = Absolute(context.options.source);
  const std::string name = ModuleNameOf(source);
  const bool for_gpu = source.extension() == ".cu";
  const auto add = [](Strings& argv, const Strings& more) {
    argv.insert(argv.end(), more.begin(), more.end());
  };
  Strings compile = {tools.host.cxx, "-fPIC"};
  if (for_gpu) {
    compile = {tools.cuda->Nvcc(),
               "-ccbin",
               tools.host.cxx,
               "-Xcompiler=-fPIC",
               "--expt-relaxed-constexpr",
               "--expt-extended-lambda"};
    add(compile, toolchain::GencodeFlags(tools.cuda_archs));
  }
  add(compile, {"-O3", torch.version >= toolchain::Version{{2, 12}} ? "-std=c++20" : "-std=c++17",
                "-DTORCH_EXTENSION_NAME=" + name, "-DTORCH_API_INCLUDE_EXTENSION_H",
                fmt::format("-D_GLIBCXX_USE_CXX11_ABI={}", torch.cxx11_abi ? 1 : 0)});
  std::vector<fs::path> folders = torch.IncludeDirs();
  folders.push_back(tools.python.include_dir);
  if (tools.cuda) folders.push_back(tools.cuda->IncludeDir());
  std::erase(folders, "/usr/include");  // Naming it breaks the C++ library's #include_next.
  for (const fs::path& folder : folders) add(compile, {"-isystem", folder});
  add(compile, ShellSplit(Lookup(context.env, for_gpu ? "CUDAFLAGS" : "CXXFLAGS")));
  add(compile, {"-c", source, "-o", name + ".o"});

  Strings link = {tools.host.cxx,
                  "-shared",
                  name + ".o",
                  "-o",
                  name + ".so",
                  "-Wl,--as-needed",
                  "-L" + torch.LibraryDir().string(),
                  "-lc10",
                  "-ltorch_cpu",
                  "-ltorch",
                  "-ltorch_python"};
  if (tools.cuda) {
    add(link, {"-lc10_cuda", "-ltorch_cuda", "-L" + tools.cuda->LibraryDir().string(), "-lcudart"});
  }
  add(link, ShellSplit(Lookup(context.env, "LDFLAGS")));
  return {compile, link};
}

Product ProduceModule(const Context& context, const toolchain::Toolchain& tools,
                      const fs::path& scratch) {
  const fs::path source = Absolute(context.options.source);
  const std::vector<Strings> commands = CommandsForFile(context, tools);
  if (compile::AsksForRealPaths(context.env))
    compile::WriteCompileCommands(source.parent_path(),
                                  {{commands[0], fs::current_path(), context.env}});
  for (const Strings& argv : commands) {
    context.compiler.RunAll(
        {{argv, scratch, context.env, {{"source", source.parent_path()}, {"build", scratch}}}});
  }
  const std::string file = ModuleNameOf(source) + ".so";
  const std::string module = ReadFile(scratch / file);
  WriteFile(scratch / "packages" / file, module, true);
  audit::CheckOutput(context.store, {.output = scratch / "packages",
                                     .python = tools.python,
                                     .backend = tools.backend,
                                     .archs = tools.Archs(),
                                     .env = context.env});
  WriteFileAtomically(context.options.output / file, module, true);
  return {.facts = {.listed = {context.options.output / file}}};
}

}  // namespace

bool IsSingleFile(const fs::path& source) {
  return std::ranges::count(Strings{".cu", ".cpp", ".cc", ".cxx"}, source.extension().string()) !=
             0 &&
         fs::is_regular_file(source);
}

BuildPlan PlanSingleFile(const Context& context) {
  Artifact module{
      .name = context.options.source, .tools = ToolsForFile(context), .env = context.env};
  module.produce = [&context, tools = module.tools](const fs::path& scratch) {
    return ProduceModule(context, tools, scratch);
  };
  return {module};
}

std::string DescribeSingleFile(const Context& context, nlohmann::json& json) {
  std::string text;
  for (const Strings& argv : CommandsForFile(context, ToolsForFile(context))) {
    json["commands"].push_back({{"argv", argv}});
    text += ShellJoin(argv) + "\n";
  }
  return text;
}

}  // namespace kiln::project
