#include "compile/gate.h"

#include <algorithm>

namespace kiln::compile {

Gate::Pass::Pass(Gate& gate, const Digest& key, double seconds,
                 const std::atomic<bool>* speculative)
    : gate_(gate), key_(key), seconds_(seconds), speculative_(speculative) {
  std::unique_lock lock(gate_.mutex_);
  const auto shorter = std::ranges::find_if(
      gate_.waiting_, [&](const Pass* other) { return other->seconds_ < seconds; });
  gate_.waiting_.insert(shorter, this);
  gate_.Admit();
  wake_.wait(lock, [&] { return admitted_; });
}

Gate::Pass::~Pass() {
  const std::lock_guard lock(gate_.mutex_);
  gate_.inside_.remove(this);
  gate_.Admit();
}

void Gate::Admit() {
  for (const bool speculative : {false, true}) {
    auto count = std::ranges::count_if(
        inside_, [&](const Pass* pass) { return speculative || !pass->IsSpeculative(); });
    for (auto next = waiting_.begin(); next != waiting_.end() && count < width_;) {
      Pass* pass = *next++;
      const bool twin_inside = std::ranges::any_of(
          inside_, [&](const Pass* other) { return other->key_ == pass->key_; });
      if (twin_inside || pass->IsSpeculative() != speculative) continue;
      inside_.splice(inside_.end(), waiting_, std::prev(next));
      pass->admitted_ = true;
      pass->wake_.notify_one();
      ++count;
    }
  }
}

}  // namespace kiln::compile
