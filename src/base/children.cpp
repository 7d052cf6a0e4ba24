#include "base/children.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <map>
#include <mutex>
#include <random>
#include <string>

#include "base/embedded.h"
#include "base/files.h"

namespace kiln::children {
namespace {

std::atomic<int> guardian_socket = -1;
std::atomic<pid_t> foreground_pid = 0;

void TellGuardian(std::string_view line) {
  send(guardian_socket, line.data(), line.size(), MSG_NOSIGNAL);
}

// Where there is no shell, children are still listed but nothing guards them.
class Guardian {
 public:
  Guardian() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
    socket_ = Fd(ends[0]);
    guardian_socket = ends[0];
    const Fd theirs(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), 0);
    posix_spawn_file_actions_addopen(&actions, 1, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, 1, 2);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    std::array<std::string, 3> words = {"sh", "-c", std::string(Embedded("base/data/guardian.sh"))};
    std::array<char*, 4> argv = {words[0].data(), words[1].data(), words[2].data(), nullptr};
    if (posix_spawn(&pid_, "/bin/sh", &actions, &attributes, argv.data(), environ) != 0) pid_ = 0;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  }

  ~Guardian() {
    guardian_socket = -1;
    socket_ = Fd();
    if (pid_ != 0) waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }

  void Tell(std::string_view verb, std::string_view object) const {
    const std::string line = fmt::format("{} {}\n", verb, object);
    send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL);
  }

 private:
  Fd socket_;
  pid_t pid_ = 0;
};

const Guardian& TheGuardian() {
  static const Guardian guardian;
  return guardian;
}

std::mutex children_mutex;
std::map<pid_t, pid_t> kill_targets;  // For each child, itself or its group, as kill() takes it.
pid_t guardian_pid = 0;

}  // namespace

const std::string& Expect() {
  static const std::string name =
      fmt::format("torchkiln-{}-{:x}", getpid(), std::random_device()());
  TheGuardian().Tell("expect", name);
  return name;
}

void Add(pid_t pid, bool own_group) {
  const pid_t target = own_group ? -pid : pid;
  TheGuardian().Tell("add", std::to_string(target));
  const std::lock_guard lock(children_mutex);
  guardian_pid = TheGuardian().pid();
  kill_targets[pid] = target;
}

void AddForeground(pid_t pid) {
  foreground_pid = pid;
  Add(pid, false);
}

void Remove(pid_t pid) {
  std::unique_lock lock(children_mutex);
  const auto node = kill_targets.extract(pid);
  lock.unlock();
  if (node) TheGuardian().Tell("remove", std::to_string(node.mapped()));
}

std::vector<pid_t> List() {
  const std::lock_guard lock(children_mutex);
  std::vector<pid_t> pids;
  if (guardian_pid != 0) pids.push_back(guardian_pid);
  for (const auto& [pid, target] : kill_targets) pids.push_back(pid);
  return pids;
}

void Kill(pid_t pid) {
  const std::lock_guard lock(children_mutex);
  const auto found = kill_targets.find(pid);
  if (found != kill_targets.end()) kill(found->second, SIGKILL);
}

pid_t Foreground() { return foreground_pid; }

void Suspend(int signal) {
  TellGuardian("pause\n");
  struct sigaction by_default {};
  struct sigaction before {};
  sigaction(signal, &by_default, &before);
  raise(signal);
  sigaction(signal, &before, nullptr);
  TellGuardian("resume\n");
}

void SetLastCommand(const Strings& argv) { TheGuardian().Tell("last", ShellJoin(argv)); }

}  // namespace kiln::children
