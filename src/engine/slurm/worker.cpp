#include "engine/slurm/worker.h"

#include <unistd.h>

#include <limits>

#include "base/error.h"
#include "base/ticker.h"
#include "engine/local_executor.h"
#include "engine/slurm/order.h"

namespace kiln::engine::slurm {
namespace {

Attempt Decline(const std::string& reason) {
  return {Attempt::kDeclined, {.status = 1, .err = reason}};
}

Attempt RunOrder(const Step& step, Pool& pool) {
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
  Lease lease(pool, {}, "", [] { return false; });
  return LocalExecutor(store, machine, {}).Execute(step, lease);
}

}  // namespace

void ServeOrder(const fs::path& folder) {
  Pool pool(1, std::numeric_limits<std::uint64_t>::max());
  const Ticker heartbeat([&] {
    WriteAll(STDOUT_FILENO, "\n");
    if (!OrderStands(folder)) pool.SetCancelled(true);
    return 1.0;
  });
  const std::optional<Step> step = ReadOrder(folder);
  if (!step) {
    throw Error("cannot read the order in " + folder.string(),
                "TORCHKILN_CACHE and the program must be on a file system that all nodes share");
  }
  WriteReply(folder, RunOrder(*step, pool));
}

}  // namespace kiln::engine::slurm
