// The command must get each signal once. One that is sent to us alone (`kill PID`, `docker stop`)
// has to be passed on. One that is sent to our process group (Ctrl-C, `killpg`) has reached it
// already, and a second SIGINT would break off the checkpoint that it saves on the first. The
// kernel does not say which of the two it was. So a third process in the group, the witness, does
// nothing but report the signals that it gets: what it saw too is not passed on.
#include "base/foreground.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <iterator>
#include <map>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "base/children.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/spawn.h"

namespace kiln {
namespace {

using Signals = std::set<int>;

// What we were started with and have changed since. The command starts with the same.
struct Inheritance {
  sigset_t ignored{};
  rlimit open_files{};

  Inheritance() noexcept {
    for (int signal = 1; signal < NSIG; ++signal) {
      struct sigaction action {};
      sigaction(signal, nullptr, &action);
      if (action.sa_handler == SIG_IGN) sigaddset(&ignored, signal);
    }
    getrlimit(RLIMIT_NOFILE, &open_files);
  }
};

const Inheritance kInheritance;

// All but those that tell of our own faults, pipes and children.
Signals RelayedSignals() {
  Signals signals = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGUSR1,  SIGUSR2, SIGALRM, SIGTERM,
                     SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH, SIGURG,  SIGPWR,  SIGXCPU};
  for (int signal = SIGRTMIN; signal < SIGRTMAX; ++signal) signals.insert(signal);
  return signals;
}

struct Pipe {
  Fd read_end;
  Fd write_end;

  explicit Pipe(int flags = 0) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | flags) != 0) ThrowSystemError("cannot create a pipe");
    read_end = Fd(ends[0]);
    write_end = Fd(ends[1]);
  }
};

// Collects the signals that this process gets, in place of their usual handlers.
class SignalInbox {
 public:
  SignalInbox() {
    write_end = pipe_.write_end.get();
    struct sigaction action {};
    action.sa_flags = SA_RESTART;
    action.sa_handler = [](int signal) {
      const int error = errno;
      const auto byte = static_cast<char>(signal);
      WriteAll(write_end, {&byte, 1});
      errno = error;
    };
    for (const int signal : RelayedSignals()) sigaction(signal, &action, &before_[signal]);
    sigaction(SIGCHLD, &action, &before_[SIGCHLD]);
  }
  SignalInbox(const SignalInbox&) = delete;
  ~SignalInbox() {
    for (const auto& [signal, action] : before_) sigaction(signal, &action, nullptr);
    write_end = -1;
  }

  int fd() const { return pipe_.read_end.get(); }

  // In the order of their arrival. SIGCHLD only makes fd() readable.
  std::vector<int> Take() const {
    std::vector<int> signals;
    for (char byte = 0; read(fd(), &byte, 1) == 1;) {
      if (byte != SIGCHLD) signals.push_back(byte);
    }
    return signals;
  }

 private:
  static inline std::atomic<int> write_end = -1;
  const Pipe pipe_{O_NONBLOCK};
  std::map<int, struct sigaction> before_;
};

// `cat` with all signals blocked and a signalfd for its input, which gives a reader its own
// signals.
class Witness {
 public:
  Witness() {
    sigset_t all;
    sigfillset(&all);
    const Fd signals(signalfd(-1, &all, SFD_CLOEXEC));
    const std::string name = FindProgram("cat", CurrentEnvironment()).value_or("/bin/cat");
    const pid_t parent = getpid();
    sigset_t before;
    pthread_sigmask(SIG_SETMASK, &all, &before);
    children::Expect();
    pid_ = fork();
    if (pid_ == 0) {
      // It would wait for ever if we were killed before the guardian knew of it.
      if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(1);
      dup2(signals.get(), 0);
      dup2(reports_.write_end.get(), 1);
      dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), 2);
      execl(name.c_str(), name.c_str(), nullptr);
      _exit(127);
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (pid_ < 0) ThrowSystemError("cannot start " + name);
    children::Add(pid_, false);
    reports_.write_end = Fd();
  }
  Witness(const Witness&) = delete;
  ~Witness() {
    kill(pid_, SIGKILL);
    children::Remove(pid_);
    waitpid(pid_, nullptr, 0);
  }

  int fd() const { return reports_.read_end.get(); }

  // All that it has got since the last call. The highest signal is read last, and so marks the end.
  Signals Take() {
    Signals seen;
    kill(pid_, SIGRTMAX);
    for (signalfd_siginfo info{}; reports_.read_end && std::cmp_not_equal(info.ssi_signo, SIGRTMAX);
         seen.insert(static_cast<int>(info.ssi_signo))) {
      if (read(fd(), &info, sizeof info) != sizeof info) reports_.read_end = Fd();
    }
    return seen;
  }

 private:
  Pipe reports_;
  pid_t pid_ = 0;
};

// posix_spawn could set neither a limit nor an ignored signal.
pid_t ForkCommand(const Command& command, int min_open_files) {
  const Environment env = command.env ? *command.env : CurrentEnvironment();
  const std::optional<fs::path> program = FindProgram(command.argv.at(0), env);
  if (!program) throw Error(command.argv[0] + " was not found on PATH", "install it");
  const Strings assignments = Assignments(env);
  const std::vector<char*> argv = PointersTo(command.argv);
  const std::vector<char*> envp = PointersTo(assignments);
  rlimit files = kInheritance.open_files;
  files.rlim_cur = std::clamp<rlim_t>(min_open_files, files.rlim_cur, files.rlim_max);
  Pipe failure;
  children::Expect();

  sigset_t all;
  sigset_t mask;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &mask);
  const pid_t pid = fork();
  if (pid == 0) {
    for (int number = 1; number < NSIG; ++number) {
      signal(number, sigismember(&kInheritance.ignored, number) == 1 ? SIG_IGN : SIG_DFL);
    }
    setrlimit(RLIMIT_NOFILE, &files);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    execvpe(program->c_str(), argv.data(), envp.data());
    const auto cause = static_cast<char>(errno);
    WriteAll(failure.write_end.get(), {&cause, 1});
    _exit(127);
  }
  pthread_sigmask(SIG_UNBLOCK, &all, nullptr);
  if (pid < 0) ThrowSystemError("cannot start " + program->string());
  failure.write_end = Fd();
  unsigned char cause = 0;
  if (read(failure.read_end.get(), &cause, 1) != 1) return pid;
  waitpid(pid, nullptr, 0);
  errno = cause;
  ThrowSystemError("cannot start " + program->string());
}

class SignalRelay {
 public:
  // Those that came so far cannot have reached a command that starts now.
  SignalRelay() { witness_.Take(); }

  // Waits until a signal comes or a child changes its state, but for no more than a second.
  void PassOnTo(pid_t command) {
    std::array<pollfd, 2> events = {{{inbox_.fd(), POLLIN, 0}, {witness_.fd(), POLLIN, 0}}};
    poll(events.data(), events.size(), late_.empty() ? 1000 : 0);
    std::vector<int> got = std::exchange(late_, {});
    std::ranges::copy(inbox_.Take(), std::back_inserter(got));
    if (got.empty() && events[1].revents == 0) return;
    // `timeout`, systemd and Slurm signal several processes in turn.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const Signals for_all = witness_.Take();
    for (const int signal : inbox_.Take())
      (for_all.contains(signal) ? got : late_).push_back(signal);
    // A command that makes a group of its own, as `timeout` does, would have led ours.
    const bool left_us = getpgid(command) == command;
    for (const int signal : got) {
      if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) asked_to_stop_ = true;
      if (signal == SIGCONT) asked_to_stop_ = false;
      if (!for_all.contains(signal)) {
        kill(command, signal);
      } else if (left_us) {
        kill(-command, signal);
      }
    }
  }

  bool asked_to_stop() const { return asked_to_stop_; }

 private:
  const SignalInbox inbox_;
  Witness witness_;
  std::vector<int> late_;  // They came after the witness was asked.
  bool asked_to_stop_ = false;
};

}  // namespace

ProcessResult RunInForeground(const Command& command, int min_open_files) {
  SignalRelay relay;
  ThrowIfInterrupted();
  const pid_t pid = ForkCommand(command, min_open_files);
  children::AddForeground(pid);
  bool is_late = false;
  for (;;) {
    siginfo_t info{};
    if (waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0) break;
    waitid(P_PID, pid, &info, WSTOPPED | WNOHANG);
    // Whoever stops the command alone with SIGSTOP will not think of waking us.
    if (info.si_pid != 0 && (info.si_status != SIGSTOP || relay.asked_to_stop())) {
      log::SetStatus("");
      children::Suspend(info.si_status);
    }
    relay.PassOnTo(pid);
    if (TimeLimitHasPassed() && !std::exchange(is_late, true)) kill(pid, SIGTERM);
  }
  children::Remove(pid);
  int status = 0;
  waitpid(pid, &status, 0);
  if (is_late && status != 0) throw Interrupted();
  if (!WIFSIGNALED(status)) return {.status = WEXITSTATUS(status)};
  return {.status = 128 + WTERMSIG(status), .signal = WTERMSIG(status)};
}

int EndLike(const ProcessResult& result) {
  if (result.signal == 0) return result.status;
  std::fflush(stdout);
  const rlimit no_core{};  // Ours would replace the command's.
  setrlimit(RLIMIT_CORE, &no_core);
  signal(result.signal, SIG_DFL);
  raise(result.signal);
  return result.status;  // The first process of a container cannot end itself so.
}

}  // namespace kiln
