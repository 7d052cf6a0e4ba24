#include "store/remote.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/text.h"

namespace kiln::store {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kTransferThreads = 12;  // In each direction.
// Below this, asking whether a blob is there takes as long as sending it.
constexpr std::size_t kWorthAskingBytes = 256 << 10;

}  // namespace

struct Download {
  std::optional<double> started_at;
  bool done = false;
  std::optional<std::string> file;
  std::condition_variable finished;
};

// Transfers in one direction.
struct Channel {
  bool open = true;
  std::deque<std::function<void()>> queue;
  std::size_t busy = 0;
  std::vector<std::thread> threads;
};

struct Remote::State : std::enable_shared_from_this<State> {
  State(std::shared_ptr<Backend> backend, fs::path root, Patience patience)
      : backend(std::move(backend)), root(std::move(root)), patience(patience) {}

  const std::shared_ptr<Backend> backend;
  const fs::path root;
  const Patience patience;

  std::mutex mutex;  // Guards the rest. Methods that take no lock are called with it held.
  std::condition_variable changed;
  Channel down;
  Channel up;
  bool warned = false;
  std::set<std::string> known;    // Paths that were fetched, or whose upload has been queued.
  std::set<std::string> damaged;  // Paths to overwrite, though they are there.
  std::uint64_t upload_count = 0;
  std::set<std::uint64_t> unsent_blobs;  // By their place in that count.
  double lateness = 0;
  double late_until = 0;
  double busy_until = 0;
  std::minstd_rand random{std::random_device()()};

  void WarnOnce(const std::string& problem) {
    if (std::exchange(warned, true)) return;
    log::Warn(fmt::format("the remote cache {} {}", backend->Describe(), problem),
              "the build does not depend on it and goes on");
  }

  // Without downloads there are no uploads either.
  void Close(Channel& channel) {
    for (Channel* closing : {&channel, &up}) {
      closing->open = false;
      closing->queue.clear();
    }
    if (!down.open) backend->Cancel();
    changed.notify_all();
  }

  void GiveUp(Channel& channel, std::string_view cause) {
    if (!channel.open) return;
    WarnOnce(fmt::format("is {} for the rest of this run: {}",
                         &channel == &up ? "not written to" : "left out", cause));
    Close(channel);
  }

  // Takes the lock. Servers close idle connections, and S3 answers a few requests with 500 as a
  // matter of course, so a call that fails quickly gets three more tries. A busy server gets
  // growing pauses, which all transfers keep, for `busy_seconds` in all.
  template <typename Call>
  auto WithRetry(const Channel& channel, double busy_seconds, const Call& call) {
    const double start = Now();
    double resume_at = 0;
    for (int failures = 0, refusals = 0;;) {
      std::unique_lock lock(mutex);
      resume_at = std::min(std::max(resume_at, busy_until), start + busy_seconds);
      changed.wait_for(lock, std::chrono::duration<double>(std::max(0.0, resume_at - Now())),
                       [&] { return !channel.open; });
      if (!channel.open) throw Error("it was closed");
      lock.unlock();
      try {
        return call();
      } catch (const ServerBusy& busy) {
        if (Now() >= start + busy_seconds) throw;
        const double pause = std::clamp(busy.seconds(), 0.1 * (1 << std::min(refusals++, 5)), 5.0);
        lock.lock();
        busy_until = std::max(busy_until, Now() + pause);
        // Or all the threads would come back at once.
        resume_at = busy_until + std::uniform_real_distribution(0.0, pause / 4)(random);
      } catch (const Error&) {
        if (failures == 3 || Now() - start > 3) throw;
        resume_at = Now() + std::array{0.05, 0.2, 0.6}.at(failures++);
      }
    }
  }

  void Serve(Channel& channel) {
    if (&channel == &up) IgnoreTimeLimitOnThisThread();
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [&] { return !channel.open || !channel.queue.empty(); });
      if (!channel.open) return;
      const std::function<void()> transfer = std::move(channel.queue.front());
      channel.queue.pop_front();
      ++channel.busy;
      lock.unlock();
      std::optional<std::string> failure;
      try {
        transfer();
      } catch (const std::exception& error) {
        failure = error.what();
      }
      lock.lock();
      --channel.busy;
      if (failure && !InterruptRequested()) GiveUp(channel, *failure);
      changed.notify_all();
    }
  }

  void Enqueue(Channel& channel, std::function<void()> transfer) {
    channel.queue.push_back(std::move(transfer));
    if (channel.threads.size() < std::min(kTransferThreads, channel.busy + channel.queue.size())) {
      channel.threads.emplace_back([self = shared_from_this(), &channel] { self->Serve(channel); });
    }
    changed.notify_all();
  }

  // A download may take half a second, and another for each 250 kB. Time beyond that adds up,
  // counted once where downloads overlap, and prompt ones win a little back.
  void JudgeSpeed(double start, std::size_t bytes) {
    const double now = Now();
    const double due = start + 0.5 + static_cast<double>(bytes) / 250e3;
    if (now <= due) {
      lateness = std::max(0.0, lateness - 0.05);
      return;
    }
    lateness += now - std::max(due, std::exchange(late_until, now));
    if (lateness > patience.lateness_seconds) GiveUp(down, "it is too slow");
  }

  void RunDownload(const std::string& path, Download& download) {
    const double start = Now();
    std::unique_lock lock(mutex);
    download.started_at = start;
    lock.unlock();
    std::optional<std::string> file;
    std::string busy;
    try {
      file = WithRetry(down, patience.busy_download_seconds, [&] { return backend->Get(path); });
    } catch (const ServerBusy& error) {
      busy = error.what();  // A miss. If it stays so, the waits make it too slow.
    }
    lock.lock();
    if (!busy.empty()) WarnOnce("is too busy to answer in time: " + busy);
    JudgeSpeed(start, file ? file->size() : 0);
    download.file = std::move(file);
    download.done = true;
    download.finished.notify_one();
  }

  std::optional<std::string> AwaitDownload(const EntryName& name) {
    const auto download = std::make_shared<Download>();
    const double limit = name.is_blob() ? patience.blob_seconds : patience.record_seconds;
    std::unique_lock lock(mutex);
    if (down.open) Enqueue(down, [=, this] { RunDownload(name.Path(), *download); });
    while (down.open && !download->done) {
      download->finished.wait_for(lock, 50ms);
      ThrowIfInterrupted();
      const std::optional<double> started_at = download->started_at;
      if (!download->done && started_at && Now() - *started_at > limit) {
        GiveUp(down, "a download took over " + FormatDuration(limit));
      }
    }
    return std::move(download->file);
  }

  void RunUpload(const EntryName& name, std::uint64_t place, const std::string& given,
                 bool is_new) {
    const std::string path = name.Path();
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] {
      return name.is_blob() || !up.open || unsent_blobs.empty() || *unsent_blobs.begin() > place;
    });
    if (!up.open) return;
    const bool overwrite = damaged.contains(path);
    lock.unlock();
    std::error_code error;
    const std::uint64_t size = given.empty() ? fs::file_size(root / path, error) : given.size();
    const bool ask = !overwrite && (!is_new || (name.is_blob() && size > kWorthAskingBytes));
    const double patient = patience.busy_upload_seconds;
    if (!ask || !WithRetry(up, patient, [&] { return backend->Has(path); })) {
      const std::optional<std::string> file = given.empty() ? TryReadFile(root / path) : given;
      if (file) WithRetry(up, patient, [&] { backend->Put(path, *file); });
    }
    lock.lock();
    unsent_blobs.erase(place);
  }

  void QueueUpload(const EntryName& name, std::string file, bool is_new) {
    const std::lock_guard lock(mutex);
    if (!up.open) return;
    const bool replaces_record = is_new && !name.is_blob();
    if (!known.insert(name.Path()).second && !replaces_record) return;
    const std::uint64_t place = ++upload_count;
    if (name.is_blob()) unsent_blobs.insert(place);
    Enqueue(up, [=, this, file = std::move(file)] { RunUpload(name, place, file, is_new); });
  }

  void FinishUploads(std::unique_lock<std::mutex>& lock) {
    IgnoreTimeLimitOnThisThread();
    const double start = Now();
    while (up.open && up.busy + up.queue.size() > 0 && !InterruptRequested()) {
      const std::size_t left = up.busy + up.queue.size();
      log::SetStatus(fmt::format("uploading to the remote cache: {} left", left));
      changed.wait_for(lock, 50ms);
      if (Now() - start > patience.exit_seconds) {
        GiveUp(up, fmt::format("{} uploads were left after {}", left,
                               FormatDuration(patience.exit_seconds)));
      }
    }
    log::SetStatus("");
  }
};

Remote::Remote(std::shared_ptr<Backend> backend, fs::path root, bool read_only)
    : Remote(std::move(backend), std::move(root), read_only, Patience()) {}

Remote::Remote(std::shared_ptr<Backend> backend, fs::path root, bool read_only, Patience patience)
    : state_(std::make_shared<State>(std::move(backend), std::move(root), patience)) {
  state_->up.open = !read_only;
}

Remote::~Remote() {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  state.FinishUploads(lock);
  if (const std::string fault = state.backend->Suspicion(); !fault.empty()) state.WarnOnce(fault);
  state.Close(state.down);
  const bool idle =
      state.changed.wait_for(lock, 1500ms, [&] { return state.down.busy + state.up.busy == 0; });
  lock.unlock();
  for (Channel* channel : {&state.down, &state.up}) {
    for (std::thread& thread : channel->threads) idle ? thread.join() : thread.detach();
  }
}

std::optional<Remote::Fetched> Remote::Fetch(const EntryName& name) {
  std::optional<std::string> file = state_->AwaitDownload(name);
  if (!file) return std::nullopt;
  std::optional<std::string> content = DecodeEntry(name, *file);
  const std::lock_guard lock(state_->mutex);
  if (content) {
    state_->known.insert(name.Path());
    return Fetched{std::move(*file), std::move(*content)};
  }
  state_->WarnOnce("returned wrong bytes for " + name.Path());
  state_->damaged.insert(name.Path());
  return std::nullopt;
}

void Remote::Send(const EntryName& name, std::string file) {
  state_->QueueUpload(name, std::move(file), true);
}

void Remote::Offer(const EntryName& name) { state_->QueueUpload(name, "", false); }

}  // namespace kiln::store
