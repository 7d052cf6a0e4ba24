#include "compile/cache/script_observer.h"

#include <algorithm>

#include "base/log.h"
#include "compile/cache/receipt.h"

namespace kiln::compile {

ScriptObserver::ScriptObserver(store::Store& store, const fs::path& program, const fs::path& cwd,
                               Environment& env, std::optional<engine::Confinement>& confinement)
    : store_(store),
      scratch_(store.MakeScratch()),
      observer_(scratch_.path()),
      request_{.cwd = cwd, .confinement = confinement},
      files_(store, request_),
      recorder_(files_, no_roots_) {
  observer_.Attach(program, env, confinement);
}

std::optional<std::string> ScriptObserver::Finish(std::vector<fs::path> vouched) {
  std::error_code error;
  vouched.insert(vouched.end(), {store_.root(), scratch_.path().parent_path()});
  for (std::size_t i = vouched.size(); i-- > 0;) {
    vouched.push_back(fs::weakly_canonical(vouched[i], error));
  }
  const auto is_vouched = [&](const fs::path& path) {
    return std::ranges::any_of(vouched, [&](const fs::path& top) { return IsWithin(path, top); });
  };
  engine::Observation seen = observer_.Finish(request_.cwd);
  std::vector<engine::Access> outside;
  for (engine::Access& access : seen.accesses) {
    // Python checks its bytecode against the source, which is recorded.
    if (Contains(access.path, "/__pycache__")) continue;
    const fs::path located = files_.Locate(access.path);
    const fs::path real = request_.confinement ? located : fs::weakly_canonical(located, error);
    if (real.empty() || is_vouched(real)) continue;
    // A link or `..` may lead out of a folder that will be gone.
    access.path = request_.cwd / access.path;
    if (is_vouched(access.path)) access.path = real;
    outside.push_back(std::move(access));
  }
  seen.accesses = std::move(outside);
  recorder_.AddObserved(seen, {});
  if (recorder_.unreliable().empty()) {
    return MakeReceipt(store_.PutPrivateBlob(FormatReads(recorder_.reads())), 0, "/", no_roots_);
  }
  log::Detail("the build is not remembered, since " + recorder_.unreliable());
  return std::nullopt;
}

}  // namespace kiln::compile
