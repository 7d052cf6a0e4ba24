#include "base/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>

#include "base/children.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/spawn.h"

namespace kiln {
namespace {

// One captured output stream of a child.
struct Capture {
  Fd read_end;
  Fd write_end;

  void Open() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) ThrowSystemError("cannot create a pipe");
    read_end = Fd(ends[0]);
    write_end = Fd(ends[1]);
    fcntl(read_end.get(), F_SETFL, O_NONBLOCK);
  }

  // Appends what is waiting. False if there was nothing.
  bool Drain(const Command& command, std::string& text) {
    if (!read_end) return false;
    std::array<char, 1 << 16> buffer;
    const ssize_t count = read(read_end.get(), buffer.data(), buffer.size());
    if (count == 0) read_end = Fd();
    if (count <= 0) return false;
    text.append(buffer.data(), count);
    if (command.on_output) command.on_output({buffer.data(), static_cast<std::size_t>(count)});
    return true;
  }
};

Fd InputFile(std::string_view input) {
  Fd fd(memfd_create(children::Expect().c_str(), MFD_CLOEXEC));
  if (!fd || !WriteAll(fd.get(), input)) ThrowSystemError("cannot prepare a program's input");
  lseek(fd.get(), 0, SEEK_SET);
  return fd;
}

pid_t Spawn(const Command& command, const Capture& out, const Capture& err) {
  const Environment env = command.env ? *command.env : CurrentEnvironment();
  const std::string& name = command.argv.at(0);
  const std::optional<fs::path> program = Contains(name, "/") ? name : FindProgram(name, env);
  if (!program) throw Error(name + " was not found on PATH", "install it, or add it to PATH");
  const Fd input = InputFile(command.input);
  const std::array streams = {input.get(), out.write_end.get(),
                              (command.merge_output ? out : err).write_end.get()};
  return StartProgram(*program, command.argv, env, command.cwd,
                      command.foreground ? std::nullopt : std::optional(streams));
}

// Ends and reaps the child on every way out, a throwing callback included.
class Child {
 public:
  Child(pid_t pid, bool own_group) : pid_(pid), own_group_(own_group) {
    children::Add(pid, own_group);
  }
  Child(const Child&) = delete;
  ~Child() {
    ProcessResult ignored;
    if (pid_ != 0) Reap(ignored);
  }

  pid_t pid() const { return pid_; }
  void Signal(int signal) const { kill(own_group_ ? -pid_ : pid_, signal); }

  // Leaves it a zombie, so that its id still names its group.
  bool HasExited() const {
    siginfo_t info{};
    return waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
  }

  void Reap(ProcessResult& result) {
    Signal(SIGKILL);
    children::Remove(pid_);
    int status = 0;
    rusage usage{};
    while (wait4(pid_, &status, 0, &usage) < 0 && errno == EINTR) continue;
    pid_ = 0;
    result.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result.status = result.signal != 0 ? 128 + result.signal : WEXITSTATUS(status);
    for (const timeval& time : {usage.ru_utime, usage.ru_stime}) {
      result.cpu_seconds += static_cast<double>(time.tv_sec) + 1e-6 * time.tv_usec;
    }
    result.peak_memory_bytes = static_cast<std::uint64_t>(usage.ru_maxrss) * 1024;
  }

 private:
  pid_t pid_;
  bool own_group_;
};

}  // namespace

ProcessResult RunProcess(const Command& command) {
  ThrowIfInterrupted();
  Capture out;
  Capture err;
  if (!command.foreground) {
    out.Open();
    err.Open();
  }
  Child child(Spawn(command, out, err), !command.foreground);
  out.write_end = Fd();
  err.write_end = Fd();
  if (command.on_start) command.on_start(child.pid());

  // Without pidfd (Linux before 5.3) the exit is noticed by polling more often.
  const Fd exit_event(static_cast<int>(syscall(SYS_pidfd_open, child.pid(), 0)));
  const auto start = std::chrono::steady_clock::now();
  std::optional<double> interrupted_at;
  ProcessResult result;
  while (!child.HasExited()) {
    std::array<pollfd, 3> events = {{{out.read_end.get(), POLLIN, 0},
                                     {err.read_end.get(), POLLIN, 0},
                                     {exit_event.get(), POLLIN, 0}}};
    poll(events.data(), events.size(), exit_event ? 50 : 2);
    out.Drain(command, result.out);
    err.Drain(command, result.err);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    result.timed_out = command.timeout_seconds > 0 && elapsed.count() > command.timeout_seconds;
    if (result.timed_out || (command.should_stop && command.should_stop())) break;
    if (!InterruptRequested()) continue;
    // A foreground command has usually had the terminal's signal too, and gets time to tidy up.
    if (!command.foreground) break;
    if (!interrupted_at) interrupted_at = elapsed.count();
    if (elapsed.count() > *interrupted_at + 0.5) child.Signal(SIGTERM);
    if (elapsed.count() > *interrupted_at + 5) break;
  }
  child.Reap(result);
  while (out.Drain(command, result.out) || err.Drain(command, result.err)) continue;
  if (!result.ok()) ThrowIfInterrupted();
  return result;
}

std::string RunChecked(const Command& command) {
  ProcessResult result = RunProcess(command);
  if (result.ok()) return std::move(result.out);
  throw Error(fmt::format("`{}` {}:\n{}", ShellJoin(command.argv),
                          result.timed_out ? "did not finish in time"
                                           : fmt::format("failed with status {}", result.status),
                          Trim(result.err.empty() ? result.out : result.err)));
}

}  // namespace kiln
