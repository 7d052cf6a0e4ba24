#pragma once

// Runs `torchkiln supply GPUS NAME` with a socket as its stdin and stdout. It reads the kernel's
// unit, and answers with a Reply, a text and a fat binary. The text lists the kernels in the fat
// binary, each between two newlines. Without a fat binary, the text says what went wrong.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/registry.h"

namespace torchkiln_runtime_1 {

struct Reply {
  char magic[8];  // "KILNCODE"
  std::uint64_t text_size;
  std::uint64_t fatbin_size;
};

// One allocation, which starts at `fatbin`.
struct Code {
  char* fatbin;
  const char* names;
};

inline int SpawnSupplier(pid_t& child, int socket, const char* gpus, const char* name) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
  // It must be able to wait for its compilers, whatever this process does with signals.
  sigset_t none, child_signal;
  sigemptyset(&none);
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &child_signal);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const char* argv[] = {"torchkiln", "supply", gpus, name, nullptr};
  const auto spawn = [&](const char* program) {
    return posix_spawnp(&child, program, &actions, &attributes, const_cast<char**>(argv), environ);
  };
  // TORCHKILN_SHIM_PROGRAM is the one under whose `run` this process is.
  const char* named = secure_getenv("TORCHKILN_PROGRAM");
  if (named == nullptr || *named == '\0') named = secure_getenv("TORCHKILN_SHIM_PROGRAM");
  int error = spawn(named != nullptr ? named : "torchkiln");
  // A virtual environment that was not activated has it beside its python.
  const auto* self = reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT(*-int-to-ptr)
  if (error != 0 && named == nullptr && self != nullptr && self[0] == '/') {
    char beside[PATH_MAX];
    snprintf(beside, sizeof beside, "%.*s/torchkiln", static_cast<int>(strrchr(self, '/') - self),
             self);
    error = spawn(beside);
  }
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// Another thread may have forked while the supplier's end of the socket was open here. Then that
// end outlives the supplier, so its death is looked for as well.
inline bool AwaitSocket(int socket, short event, pid_t child) {
  for (pollfd entry{socket, event, 0}; poll(&entry, 1, 500) <= 0;) {
    siginfo_t info{};
    const bool ended = waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
    if (ended) return poll(&entry, 1, 0) > 0;
  }
  return true;
}

// Sends or receives all of the bytes.
inline bool Transfer(int socket, short event, pid_t child, char* bytes, std::size_t size) {
  while (size != 0 && AwaitSocket(socket, event, child)) {
    const ssize_t done = event == POLLOUT ? send(socket, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT)
                                          : recv(socket, bytes, size, MSG_DONTWAIT);
    if (done < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (done <= 0) break;
    bytes += done;
    size -= done;
  }
  return size == 0;
}

inline Code ReceiveCode(int socket, pid_t child, Failure& failure) {
  Reply reply{};
  if (!Transfer(socket, POLLIN, child, reinterpret_cast<char*>(&reply), sizeof reply) ||
      memcmp(reply.magic, "KILNCODE", sizeof reply.magic) != 0 ||
      (reply.text_size | reply.fatbin_size) >> 40 != 0) {
    return {};
  }
  auto* fatbin = static_cast<char*>(calloc(reply.fatbin_size + reply.text_size + 1, 1));
  if (fatbin == nullptr) return {};
  char* text = fatbin + reply.fatbin_size;
  if (Transfer(socket, POLLIN, child, text, reply.text_size) &&
      Transfer(socket, POLLIN, child, fatbin, reply.fatbin_size)) {
    if (reply.fatbin_size != 0) return {fatbin, text};
    snprintf(failure.text, sizeof failure.text, "%s", text);
  }
  free(fatbin);
  return {};
}

// `gpus` is a list such as "9.0;8.0". Returns no fat binary if it sets `failure`.
inline Code Supply(const Kernel& kernel, const char* gpus, Failure& failure) {
  int ends[2] = {-1, -1};
  pid_t child = 0;
  int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? 0 : errno;
  if (error == 0) {
    // In a process without stdin and stdout, these are the descriptors that it would be given.
    const int far_end = fcntl(ends[1], F_DUPFD_CLOEXEC, 3);
    error = far_end < 0 ? errno : SpawnSupplier(child, far_end, gpus, kernel.name);
    close(far_end);
    close(ends[1]);
  }
  if (error != 0) {
    close(ends[0]);
    snprintf(failure.text, sizeof failure.text,
             "torchkiln: the kernel %.4000s was left to be compiled on demand, and the torchkiln "
             "program cannot be started: %s\n"
             "hint: put torchkiln on PATH or name it in TORCHKILN_PROGRAM, or build with --kernels "
             "FILE and this kernel's name in FILE",
             kernel.name, strerror(error));
    return {};
  }
  std::uint64_t size = 0;
  memcpy(&size, kernel.unit + 8, sizeof size);
  // If it stops reading, its reply says why.
  Transfer(ends[0], POLLOUT, child, const_cast<char*>(kernel.unit), size);
  shutdown(ends[0], SHUT_WR);
  const Code code = ReceiveCode(ends[0], child, failure);
  shutdown(ends[0], SHUT_RD);
  close(ends[0]);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (code.fatbin == nullptr && failure.text[0] == '\0') {
    snprintf(failure.text, sizeof failure.text,
             "torchkiln: the kernel %.4000s cannot be compiled: torchkiln ended without an answer "
             "(%s %d)\nhint: see its messages above; it may be too old, or out of memory",
             kernel.name, WIFSIGNALED(status) ? "signal" : "status",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
  }
  return code;
}

}  // namespace torchkiln_runtime_1
