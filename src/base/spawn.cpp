// posix_spawn can close every other descriptor only from glibc 2.34.
#include "base/spawn.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <vector>

#include "base/error.h"

namespace kiln {
namespace {

constexpr long kCloseRange = 436;  // The system call of Linux 5.9, on every architecture.

// `report` stays open until the program starts, under a new number.
bool TakeOnlyStreams(std::array<int, 3> streams, int& report) {
  // First out of the way: one of them is 0, 1 or 2 if we were started with that closed.
  for (int& stream : streams) stream = stream > 2 ? stream : fcntl(stream, F_DUPFD, 3);
  if (report < 3) report = fcntl(report, F_DUPFD_CLOEXEC, 3);
  for (int fd = 0; fd < 3; ++fd) {
    if (dup2(streams[fd], fd) < 0) return false;
  }
  if (report != 3) report = dup3(report, 3, O_CLOEXEC);
  if (syscall(kCloseRange, 4, ~0U, 0) != 0) {
    for (long fd = std::min(sysconf(_SC_OPEN_MAX), 1L << 16); --fd > 3;)
      close(static_cast<int>(fd));
  }
  return setpgid(0, 0) == 0;
}

// Our handlers must not run in a child that still shares our memory.
void DropSignalHandlers() {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    if (action.sa_handler != SIG_DFL) signal(number, SIG_DFL);
  }
}

}  // namespace

std::vector<char*> PointersTo(const Strings& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Strings Assignments(const Environment& env) {
  Strings assignments;
  for (const auto& [name, value] : env) assignments.push_back(name + "=" + value);
  return assignments;
}

pid_t StartProgram(const fs::path& program, const Strings& argv, const Environment& env,
                   const fs::path& cwd, const std::array<int, 3>& streams) {
  const Strings assignments = Assignments(env);
  const std::vector<char*> arguments = PointersTo(argv);
  const std::vector<char*> variables = PointersTo(assignments);
  // A failure comes back through a pipe, since under qemu-user vfork shares no memory.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) ThrowSystemError("cannot create a pipe");
  const Fd report_reader(ends[0]);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  // NOLINTBEGIN(clang-analyzer-*.Vfork,clang-analyzer-*.vfork): the child only makes system calls.
  const pid_t pid = vfork();
  if (pid == 0) {
    DropSignalHandlers();
    int report = ends[1];
    if (TakeOnlyStreams(streams, report) && (cwd.empty() || chdir(cwd.c_str()) == 0)) {
      sigprocmask(SIG_SETMASK, &before, nullptr);
      execve(program.c_str(), arguments.data(), variables.data());
    }
    const int cause = errno;
    _exit(write(report, &cause, sizeof cause) < 0 ? 126 : 127);
  }
  // NOLINTEND(clang-analyzer-*.Vfork,clang-analyzer-*.vfork)
  int error = pid < 0 ? errno : 0;
  close(ends[1]);
  if (pid > 0 && read(report_reader.get(), &error, sizeof error) != sizeof error) error = 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error == 0) return pid;
  if (pid > 0) waitpid(pid, nullptr, 0);
  errno = error;
  ThrowSystemError("cannot start " + program.string());
}

}  // namespace kiln
