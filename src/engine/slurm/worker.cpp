#include "engine/slurm/worker.h"

#include <unistd.h>

#include <atomic>

#include "base/error.h"
#include "base/ticker.h"
#include "engine/local_executor.h"
#include "engine/slurm/order.h"

namespace kiln::engine::slurm {
namespace {

Attempt Decline(const std::string& reason) {
  return {Attempt::kDeclined, {.status = 1, .err = reason}};
}

Attempt RunOrder(const Step& step, const std::atomic<bool>& withdrawn) {
  // A store in the node's own temporary folder: work stays off the network, and digests are
  // remembered by this node's device numbers.
  store::Store store(store::DefaultRoot({}));
  for (const auto& [path, digest] : step.tool) {
    const std::optional<Digest> here = store.FileDigest(path);
    if (here != digest)
      return Decline(path.string() + (here ? " differs there" : " is missing there"));
  }
  if (step.confinement && WhyNoSandbox()) return Decline(WhyNoSandbox().value_or(""));
  const Machine machine;
  LocalExecutor executor(store, machine, {});
  Launch launch = executor.Prepare(step, {}).value_or(Launch());
  launch.command.should_stop = [&] { return withdrawn.load(); };
  return launch.collect(RunProcess(launch.command), false);
}

}  // namespace

void ServeOrder(const fs::path& folder) {
  std::atomic<bool> withdrawn = false;
  const Ticker heartbeat([&] {
    WriteAll(STDOUT_FILENO, "\n");
    if (!OrderStands(folder)) withdrawn = true;
    return 1.0;
  });
  const std::optional<Step> step = ReadOrder(folder);
  if (!step) {
    throw Error("cannot read the order in " + folder.string(),
                "TORCHKILN_CACHE and the program must be on a file system that all nodes share");
  }
  WriteReply(folder, RunOrder(*step, withdrawn));
}

}  // namespace kiln::engine::slurm
