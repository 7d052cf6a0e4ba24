#include "toolchain/gpu.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/embedded.h"
#include "base/process.h"
#include "toolchain/probe.h"

namespace kiln::toolchain {

std::optional<NvidiaDriver> FindNvidiaDriver(store::Store& store, const fs::path& python,
                                             const Environment& env) {
  const std::string script(Embedded("toolchain/data/probe_driver.py"));
  const Strings key = {
      script, TryReadFile("/proc/sys/kernel/random/boot_id").value_or(""),
      TryReadFile("/proc/sys/kernel/hostname").value_or(""),
      env.contains("CUDA_VISIBLE_DEVICES") ? Lookup(env, "CUDA_VISIBLE_DEVICES") : "all",
      Lookup(env, "LD_LIBRARY_PATH")};
  const Strings lines = SplitLines(Remember(store, key, [&] {
    const ProcessResult result =
        RunProcess({.argv = {python, "-I", "-S", "-c", script}, .env = env, .timeout_seconds = 60});
    return ProbeResult{result.out, {"/etc/ld.so.cache", "/dev/nvidiactl"}, result.ok()};
  }));
  if (lines.empty()) return std::nullopt;
  NvidiaDriver driver{.cuda = Version::Leading(lines[0])};
  for (std::size_t i = 1; i < lines.size(); ++i) {
    const std::size_t space = lines[i].find(' ');
    if (const std::optional<CudaArch> arch = ParseCudaArch(lines[i].substr(0, space))) {
      driver.gpus.push_back({lines[i].substr(space + 1), *arch});
    }
  }
  return driver;
}

Strings FindAmdGpus() {
  Strings targets;
  for (const fs::path& node : ListFolder("/sys/class/kfd/kfd/topology/nodes")) {
    const Strings words = SplitAny(TryReadFile(node / "properties").value_or(""));
    const auto name = std::ranges::find(words, "gfx_target_version");
    if (words.end() - name < 2) continue;
    // Two decimal digits for each part: 90010 is gfx90a. CPU nodes have 0.
    if (const int version = Version::Leading(name[1])[0]; version != 0) {
      targets.push_back(
          fmt::format("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100));
    }
  }
  return ParseRocmArchs(Join(targets, " "), "the kernel");
}

}  // namespace kiln::toolchain
