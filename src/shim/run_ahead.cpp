#include "shim/run_ahead.h"

#include <algorithm>

#include "compile/command/arguments.h"

namespace kiln::shim {
namespace {

Digest IdentityOfCall(const compile::Request& request) {
  Hasher hasher;
  hasher.Add(request.cwd.native());
  for (const std::string& argument : request.argv) hasher.Add(argument);
  return hasher.Finish();
}

bool IsForNvcc(const compile::Request& request) {
  return compile::DriverOf(request.argv[0]) == compile::Driver::kNvcc;
}

}  // namespace

RunAhead::RunAhead(int width, std::function<void(const compile::Request&)> run)
    : width_(width), run_(std::move(run)) {}

void RunAhead::Add(compile::Request request) {
  const std::lock_guard lock(mutex_);
  const auto flag = std::make_shared<std::atomic<bool>>(true);
  if (stopped_ || !speculative_.emplace(IdentityOfCall(request), flag).second) return;
  request.speculative = flag;
  // CUDA sources take longest, and one that starts last would end with the other cores idle.
  const auto place =
      IsForNvcc(request) ? std::ranges::find_if_not(waiting_, IsForNvcc) : waiting_.end();
  waiting_.insert(place, std::move(request));
  if (working_ < width_) {
    threads_.emplace_back([this] { Work(); });
    ++working_;
  }
}

void RunAhead::Claim(const compile::Request& request) {
  const std::lock_guard lock(mutex_);
  auto& flag = speculative_[IdentityOfCall(request)];
  if (flag) *flag = false;
}

void RunAhead::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    waiting_.clear();
  }
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void RunAhead::Work() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    const compile::Request request = std::move(waiting_.front());
    waiting_.pop_front();
    if (!*request.speculative) continue;
    lock.unlock();
    run_(request);
    lock.lock();
  }
  --working_;
}

}  // namespace kiln::shim
