#include "project/recipe/phases.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/embedded.h"
#include "base/error.h"
#include "base/log.h"
#include "package/archive.h"
#include "project/recipe/archs.h"
#include "project/recipe/hiding.h"
#include "project/recipe/phase_log.h"
#include "project/recipe/variables.h"
#include "shim/nix_flags.h"
#include "source/python_script.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

void CopyWritable(const fs::path& from, const fs::path& to) {
  fs::copy(from, to, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(to)) {
    if (!entry.is_symlink()) fs::permissions(entry, fs::perms::owner_write, fs::perm_options::add);
  }
}

void SweepWorkFolders(const fs::path& parent) {
  for (const fs::path& folder : ListFolder(parent)) {
    if (!toolchain::Present(folder / "work")) continue;
    if (const auto abandoned = FileLock::TryAcquire(folder / "lock")) RemoveTree(folder);
  }
}

// One in the recipe's tree is taken without the links that lead out of that, since a recipe reads
// only its own tree.
source::SourceTree OpenSourceFolder(const RecipeBuild& build, const fs::path& folder) {
  const fs::path tree = build.recipe.file.parent_path();
  const std::string& given = build.context.options.recipe.source;
  std::vector<fs::path> excluded = {build.context.options.output};
  if (IsWithin(toolchain::Resolved(folder), tree) &&
      (given.empty() || toolchain::Resolved(given) != toolchain::Resolved(folder))) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (!entry.is_symlink() || IsWithin(toolchain::Resolved(entry), tree)) continue;
      log::Detail(
          fmt::format("leaving out {}: it leads outside the recipe's tree", entry.path().string()));
      excluded.push_back(entry);
    }
  }
  return {build.context.store, folder, {.excluded = excluded, .with_git = false}};
}

}  // namespace

Digest DigestOfSourceFolder(const RecipeBuild& build, const fs::path& folder) {
  return build.source_digests.Get(toolchain::Resolved(folder), [&build, folder] {
    return OpenSourceFolder(build, folder).ContentDigest();
  });
}

PhaseRun::PhaseRun(const RecipeBuild& build, const Node& node, fs::path outputs)
    : build_(build),
      node_(node),
      outputs_(std::move(outputs)),
      folder_(build.folder() / "work" / HashBytes(outputs_.native()).Hex().substr(0, 12)),
      lock_(FileLock::Acquire(folder_ / "lock")),
      work_(folder_ / "work"),
      own_(folder_ / "own") {
  for (const fs::path& folder : {work_, own_}) RemoveTree(folder);  // What a killed run left.
  SweepWorkFolders(folder_.parent_path());
  MakeDirectories(work_ / "build");
}

PhaseRun::~PhaseRun() { RemoveTree(folder_); }

// Returns the top of the copy, or "" where the phases are left to deal with `src` themselves.
fs::path PhaseRun::UnpackSource() {
  const std::string src = node_.AttrText("src");
  if (src.empty() || node_.attrs.contains("buildCommand") || node_.attrs.contains("unpackPhase") ||
      node_.attrs.contains("unpackCmd") || !node_.AttrText("dontUnpack").empty() ||
      node_.AttrText("format") == "wheel") {
    return {};
  }
  const fs::path path = toolchain::Resolved(build_.Resolve(src));
  const Node* origin = build_.recipe.graph.NodeAt(src);
  const bool replaced = origin != nullptr && origin->kind == Node::kLocalSource;
  if (!fs::is_directory(path) && !replaced) return {};

  // Whatever a tree is called here, it gets the name that the recipe expects.
  const std::string expected = Split(node_.AttrText("sourceRoot"), '/')[0];
  const bool named = !expected.empty() && !expected.starts_with('.');
  fs::path copy = work_ / "build" / (named ? expected : "source");
  if (!fs::is_directory(path)) {
    fs::rename(package::ExtractArchive(path, work_ / "archive"), copy);
  } else if (origin == nullptr || replaced) {
    original_ = path;
    source_changed_ =
        OpenSourceFolder(build_, path).CopyTo(copy) != DigestOfSourceFolder(build_, path);
  } else {
    CopyWritable(path, copy);
  }
  return copy;
}

void PhaseRun::WriteScripts(const Environment& own) const {
  constexpr std::string_view kShellData = "project/recipe/data/shell/";
  for (const auto& [path, text] : EmbeddedFiles()) {
    if (path.starts_with(kShellData)) WriteFile(own_ / path.substr(kShellData.size()), text);
  }
  const fs::path& python = build_.machine.tools.python.executable;
  source::WriteScript("project/recipe/data/check_dependencies.py", own_ / "python");
  source::WriteScript("project/python/data/build_wheel.py", own_ / "python");

  // These are programs and not functions, since recipes also start them through find and xargs.
  const auto program = [&](const char* name, const std::string& command) {
    WriteFile(own_ / "bin" / name, fmt::format("#!/bin/sh\n{} \"$@\"\n", command), true);
  };
  const std::string tool = "exec \"$TORCHKILN_PROGRAM\" --recipe-tool ";
  for (const char* name :
       {"build2cmake", "kernel-abi-check", "remove-references-to", "rewrite-nix-paths-macho"}) {
    program(name, tool + name);
  }
  program("install_name_tool", tool + "llvm llvm-install-name-tool");
  program("otool", tool + "llvm llvm-otool");
  for (const char* name : {"python", "python3"}) {
    if (toolchain::Resolved(python.parent_path() / name) == toolchain::Resolved(python)) continue;
    program(name, "exec " + ShellQuote(python.native()));
  }
  WriteFile(own_ / "attrs.sh", WriteVariables(node_, build_, build_.links().Plain(outputs_), own));
}

ScriptSetup PhaseRun::SetUpScripts(const fs::path& source, bool wants_gpus) const {
  // A recipe that narrows the list knows what its package cannot be built for.
  const ArchReview archs = ArchReview::Of(node_, build_.machine);
  ScriptSetup setup{.env = build_.env,
                    .confinement = build_.confinement,
                    .program = FindProgram("bash", build_.env).value_or("bash"),
                    .cwd = work_ / "build",
                    .work = work_,
                    .outputs = outputs_,
                    .source = source,
                    .original = original_,
                    .fixed = {own_},
                    .keep_archs = !archs.overruled && !archs.dropped.empty()};
  Environment& env = setup.env;
  env["PATH"] = (own_ / "bin").string() + ":" + env["PATH"];
  env["TORCHKILN_PROGRAM"] = fs::read_symlink("/proc/self/exe");
  env["NIX_BUILD_CORES"] = std::to_string(build_.context.engine.jobs());
  env["NIX_BUILD_TOP"] = work_ / "build";
  env[shim::kNixFlagsSwitch] = "1";
  if (setup.confinement) {
    setup.confinement->gpus = wants_gpus;
    for (const fs::path& path : ReadableBy(node_, build_)) {
      setup.confinement->readable.push_back(path);
    }
  }
  HideWhatIsNoInput(build_, node_, env, setup.confinement);
  return setup;
}

Product PhaseRun::Run(bool wants_wheel, bool wants_gpus) {
  if (!node_.links.empty()) {
    std::vector<fs::path> prefixes;
    for (const std::string& path : node_.links) prefixes.emplace_back(build_.Resolve(path));
    WriteLinks(MergePrefixes(prefixes), outputs_ / "out");
  }
  const fs::path source = UnpackSource();
  WriteScripts({{"kilnUnpacked", source}, {"kilnWheelFolder", wants_wheel ? work_ / "wheel" : ""}});

  PhaseLog output(node_.name, CmakeReport(build_.catalog, build_.machine.cuda_version[0]));
  ScriptRunner scripts(build_.context, build_.machine.tools, SetUpScripts(source, wants_gpus));
  const ProcessResult result =
      scripts.Run({.argv = {"bash", own_ / "setup.sh"},
                   .cwd = work_ / "build",
                   .on_output = [&](std::string_view bytes) { output.Feed(bytes); }});
  output.Finish();
  if (!result.ok()) {
    const std::string cause =
        output.error().empty() ? fmt::format("exit status {}", result.status) : output.error();
    scripts.Fail(fmt::format("{} failed in {}: {}", node_.name, output.phase(), cause),
                 output.Tail(), output.hint());
  }
  Product product = scripts.Succeed();
  if (source_changed_) product.evidence.gap = kSourceChanged;
  for (const std::string& text : output.warnings_of_cmake()) product.facts.warnings.push_back(text);
  if (const fs::path wheel = Wheel(); !wheel.empty()) product.wheel = package::Wheel::Open(wheel);

  for (const std::string& name : node_.outputs) {
    if (fs::exists(fs::symlink_status(outputs_ / name))) continue;
    throw Error(fmt::format("{} did not make its output '{}'", node_.name, name),
                fmt::format("a phase has to create ${}", name));
  }
  return product;
}

fs::path PhaseRun::Source() const {
  for (const fs::path& entry : ListFolder(work_ / "build")) {
    if (fs::is_directory(fs::symlink_status(entry))) return entry;
  }
  return {};
}

fs::path PhaseRun::Wheel() const {
  if (!fs::is_directory(fs::symlink_status(work_ / "wheel"))) return {};
  for (const fs::path& file : ListFolder(work_ / "wheel")) {
    if (fs::is_regular_file(fs::symlink_status(file))) return file;
  }
  return {};
}

}  // namespace kiln::project::recipe
