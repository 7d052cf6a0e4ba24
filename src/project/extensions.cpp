#include "project/extensions.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"

namespace kiln::project {
namespace {

bool IsGpuSource(const fs::path& file) {
  return file.extension() == ".cu" || file.extension() == ".hip";
}

bool IsSideshow(const fs::path& file) {
  const Strings starts = {"bench", "demo", "doc", "example", "sample", "test", "tutorial", ".git"};
  return std::ranges::any_of(file.parent_path(), [&](const fs::path& folder) {
    return std::ranges::any_of(starts, [&](const std::string& start) {
      const std::string name = ToLower(folder.native());
      return name == start || name == start + "s" || name == start + "marks";
    });
  });
}

bool MentionsAny(std::string_view text, const Strings& words) {
  return std::ranges::any_of(words, [&](const std::string& word) { return Contains(text, word); });
}

// As a symbol, or as the name that it gives to dlsym.
bool UsesRuntimeCompiler(const package::Wheel& wheel) {
  return std::ranges::any_of(wheel.Files(), [&](const std::string& file) {
    return wheel.Peek(file, 4) == "\177ELF" &&
           MentionsAny(wheel.Read(file), {"nvrtcCompileProgram", "hiprtcCompileProgram"});
  });
}

void Warn(const std::string& warning, Product& product) {
  log::Warn(warning, "if something is missing, -v shows why, and --env can set its switch");
  product.facts.warnings.push_back(warning);
}

}  // namespace

DeclaredExtensions::DeclaredExtensions(const fs::path& project, const fs::path& tree) {
  std::string scripts;
  for (const char* name : {"setup.py", "build.py", "CMakeLists.txt", "meson.build"}) {
    scripts += TryReadFile(project / name).value_or("");
  }
  has_extension_ = MentionsAny(scripts, {"ext_modules", "add_library", "extension_module"});
  bool has_gpu_source = false;
  for (const fs::path& file : ListFiles(tree)) {
    if (!IsGpuSource(file)) continue;
    const fs::path own = (tree / file).lexically_relative(project);
    const bool inside = IsWithin(tree / file, project);
    has_gpu_source = has_gpu_source || inside || Contains(scripts, file.filename().native());
    if (gpu_source_.empty() && inside && !IsSideshow(own)) gpu_source_ = own;
  }
  compiles_for_gpu_ =
      has_gpu_source && MentionsAny(scripts, {"CUDAExtension", "nvcc", "hipcc", ".cu'", ".cu\"",
                                              ".cu ", ".cu)", ".cu\n", ".cu\r", ".hip"});
}

void DeclaredExtensions::Judge(const Artifact& artifact, bool gpu_demanded,
                               Product& product) const {
  const Strings files = product.wheel ? product.wheel->Files() : Strings();
  const bool pure = product.wheel && std::ranges::none_of(files, [&](const std::string& file) {
                      return product.wheel->Peek(file, 4) == "\177ELF";
                    });
  // Such a package compiles its kernels at run time.
  const bool ships_kernels = pure && std::ranges::any_of(files, IsGpuSource);
  const bool for_gpu = artifact.tools.backend != toolchain::Backend::kCpu;
  const bool meant_native = !pure || has_extension_;
  const bool has_kernels = compiles_for_gpu_ || (!gpu_source_.empty() && meant_native);
  product.facts.expects_gpu_code =
      for_gpu && ((gpu_demanded && meant_native) || (has_kernels && !ships_kernels));
  if (product.facts.expects_gpu_code && !gpu_demanded && product.wheel &&
      product.wheel_archs.empty() && UsesRuntimeCompiler(*product.wheel)) {
    product.facts.expects_gpu_code = false;
    return Warn(fmt::format("the wheel of {} has no GPU code, but can compile kernels at run time",
                            artifact.name),
                product);
  }
  if (product.facts.expects_gpu_code || !pure) return;

  std::string warning;
  if (has_extension_) {
    warning = "its build scripts describe an extension and built none";
  } else if (for_gpu && !gpu_source_.empty() && !ships_kernels) {
    warning = fmt::format("its build compiled neither {} nor anything else", gpu_source_.string());
  } else {
    return;
  }
  Warn(fmt::format("the wheel of {} is pure Python: {}", artifact.name, warning), product);
}

}  // namespace kiln::project
