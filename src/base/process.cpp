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
#include <csignal>

#include "base/children.h"
#include "base/clock.h"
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
  return StartProgram(*program, command.argv, env, command.cwd, streams);
}

// Ends and reaps the child on every way out, a throwing callback included.
class Child {
 public:
  explicit Child(pid_t pid) : pid_(pid) { children::Add(pid, true); }
  Child(const Child&) = delete;
  ~Child() {
    ProcessResult ignored;
    if (pid_ != 0) Reap(ignored);
  }

  pid_t pid() const { return pid_; }

  // Leaves it a zombie, so that its id still names its group.
  bool HasExited() const {
    siginfo_t info{};
    return waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
  }

  void Reap(ProcessResult& result) {
    kill(-pid_, SIGKILL);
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
};

}  // namespace

struct RunningProcess::State {
  explicit State(const Command& command) : command(command) {}

  const Command& command;
  Capture out;
  Capture err;
  std::optional<Child> child;
  Fd exit_event;
  const double start = Now();
  ProcessResult result;

  bool Drain() {
    const bool had_out = out.Drain(command, result.out);
    return err.Drain(command, result.err) || had_out;
  }
};

RunningProcess::RunningProcess(const Command& command) : state_(std::make_unique<State>(command)) {
  ThrowIfInterrupted();
  State& state = *state_;
  state.out.Open();
  state.err.Open();
  const pid_t pid = state.child.emplace(Spawn(command, state.out, state.err)).pid();
  state.out.write_end = Fd();
  state.err.write_end = Fd();
  if (command.on_start) command.on_start(pid);
  state.exit_event = Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
}

RunningProcess::~RunningProcess() = default;

std::array<pollfd, RunningProcess::kEvents> RunningProcess::Events() const {
  return {{{state_->out.read_end.get(), POLLIN, 0},
           {state_->err.read_end.get(), POLLIN, 0},
           {state_->exit_event.get(), POLLIN, 0}}};
}

// Without pidfd (Linux before 5.3) the exit is noticed by looking more often once it is near.
int RunningProcess::PauseMilliseconds() const {
  return state_->exit_event || state_->out.read_end ? 50 : 2;
}

bool RunningProcess::Advance() {
  State& state = *state_;
  const Command& command = state.command;
  state.Drain();
  if (state.child->HasExited()) return false;
  const double elapsed = Now() - state.start;
  state.result.timed_out = command.timeout_seconds > 0 && elapsed > command.timeout_seconds;
  if (state.result.timed_out || (command.should_stop && command.should_stop())) return false;
  return !InterruptRequested();
}

ProcessResult RunningProcess::Finish() {
  state_->child->Reap(state_->result);
  while (state_->Drain()) continue;
  if (!state_->result.ok()) ThrowIfInterrupted();
  return std::move(state_->result);
}

ProcessResult RunProcess(const Command& command) {
  RunningProcess process(command);
  do {
    auto events = process.Events();
    poll(events.data(), events.size(), process.PauseMilliseconds());
  } while (process.Advance());
  return process.Finish();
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
