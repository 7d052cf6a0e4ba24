// The library that engine/observer.h preloads into other programs. It stands before each call of
// the C library that looks at a path, and reports the outcome to the log that lies beside it.
//
// It runs in signal handlers and after vfork, so it allocates nothing and keeps no state but the
// mapping. It uses no C++ runtime.
#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "engine/observer_log.h"

using namespace kiln::engine::observer_log;

namespace {

constexpr char kPreload[] = "LD_PRELOAD=";
constexpr std::size_t kPreloadSize = sizeof kPreload - 1;

const char* LibraryPath() {
  static std::atomic<const char*> path;
  Dl_info library{};
  if (path == nullptr && dladdr(&path, &library) != 0) path = library.dli_fname;
  return path;
}

int OpenLog() {
  char path[PATH_MAX];
  const char* library = LibraryPath();
  snprintf(path, sizeof path, "%.*s/%s", static_cast<int>(strrchr(library, '/') - library), library,
           kFileName);
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC));
}

// Null if it cannot be had. The missing kStarted then tells the reader.
Header* Log() {
  static std::atomic<void*> mapping;
  if (mapping == nullptr) {
    const int fd = OpenLog();
    mapping = mmap(nullptr, kCapacity, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
  }
  return mapping == MAP_FAILED ? nullptr : static_cast<Header*>(mapping.load());
}

bool HasRoom(Header& log, std::uint64_t end) {
  if (end <= log.allocated) return true;
  const std::uint64_t wanted = end + (256 << 10);
  if (wanted > kCapacity) return false;
  const int fd = OpenLog();
  const bool done = fallocate(fd, 0, 0, static_cast<off_t>(wanted)) == 0 ||
                    (errno == EOPNOTSUPP && pwrite(fd, "", 1, kCapacity) == 1);
  close(fd);
  if (done) log.allocated = wanted;
  return done;
}

void Append(Event event, const char* folder, const char* name, std::uint64_t inode = 0) {
  const int error = errno;
  if (Header* log = Log()) {
    const std::size_t folder_size = strlen(folder) + 1;
    const std::size_t name_size = strlen(name) + 1;
    const std::size_t size = (sizeof(Record) + folder_size + name_size + 7) & ~std::size_t{7};
    const std::uint64_t start = log->end.fetch_add(size);
    if (HasRoom(*log, start + size)) {
      char* bytes = reinterpret_cast<char*>(log) + start;
      auto* record = reinterpret_cast<Record*>(bytes);
      record->size = static_cast<std::uint32_t>(size);
      record->inode = inode;
      memcpy(bytes + sizeof(Record), folder, folder_size);
      memcpy(bytes + sizeof(Record) + folder_size, name, name_size);
      record->event = event;
    } else {
      log->has_gaps = 1;
    }
  }
  errno = error;
}

void Report(Event event, int at, const char* path, std::uint64_t inode = 0) {
  if (path == nullptr || (*path == '\0' && event != kListed)) return;
  if (*path == '/') return Append(event, "", path, inode);
  const int error = errno;
  char folder[PATH_MAX + 1] = "";
  if (at == AT_FDCWD) {
    syscall(SYS_getcwd, folder, PATH_MAX);
  } else {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", at);
    syscall(SYS_readlinkat, AT_FDCWD, link, folder, PATH_MAX);
  }
  Append(*folder == '/' ? event : kUnobservable, folder, path, inode);
  errno = error;
}

void Looked(int at, const char* path, bool found, Event event = kExamined) {
  if (found) return Report(event, at, path);
  if (errno == EFAULT || errno == ENAMETOOLONG) return;
  Report(errno == ENOENT || errno == ENOTDIR ? kMissing : kExamined, at, path);
}

void Opened(int at, const char* path, int flags, int fd) {
  const int error = errno;
  struct stat status {};
  if (fd < 0 || (flags & O_PATH) != 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) {
    errno = error;
    return Looked(at, path, fd >= 0);
  }
  if ((flags & O_TMPFILE) == O_TMPFILE) return;
  if ((flags & (O_TRUNC | O_EXCL)) != 0) return Report(kWritten, at, path);
  if ((flags & O_ACCMODE) != O_WRONLY) Report(kRead, at, path, status.st_ino);
}

void OpenedStream(const char* path, const char* mode, FILE* stream) {
  Opened(AT_FDCWD, path,
         *mode == 'r'   ? O_RDONLY
         : *mode == 'w' ? O_TRUNC
                        : O_WRONLY,
         stream != nullptr ? fileno(stream) : -1);
}

void Made(int at, const char* path, bool made) { Looked(at, path, made, kWritten); }

void Moved(int from_at, const char* from, int to_at, const char* to, bool moved) {
  Looked(from_at, from, moved);
  if (moved) Report(kWritten, to_at, to);
}

// glob reads folders by calls of its own.
void Globbed(const char* pattern) {
  const char* wildcard = strpbrk(pattern, "*?[{~");
  if (wildcard == nullptr) wildcard = pattern + strlen(pattern);
  if (strchr(wildcard, '/') != nullptr) return Append(kUnobservable, "", "glob");
  const char* slash = strrchr(pattern, '/');
  char folder[PATH_MAX] = ".";
  if (slash != nullptr) {
    snprintf(folder, sizeof folder, "%.*s/", static_cast<int>(slash - pattern), pattern);
  }
  const int error = errno;
  Looked(AT_FDCWD, folder, syscall(SYS_faccessat, AT_FDCWD, folder, F_OK) == 0, kListed);
  errno = error;
}

const char* ValueIn(char* const* variables, const char* name) {
  const std::size_t size = strcspn(name, "=");
  for (; variables != nullptr && *variables != nullptr; ++variables) {
    if (strncmp(*variables, name, size) == 0 && (*variables)[size] == '=') {
      return *variables + size + 1;
    }
  }
  return nullptr;
}

bool Preloads(char* const* variables) {
  const char* libraries = ValueIn(variables, kPreload);
  return libraries != nullptr && strstr(libraries, LibraryPath()) != nullptr;
}

// Searches as execvp does, to report each place. Returns `name` if it is nowhere.
const char* FindOnPath(const char* name, char (&path)[PATH_MAX]) {
  if (strchr(name, '/') != nullptr) return name;
  const char* folders = ValueIn(environ, "PATH");
  for (const char* at = folders != nullptr ? folders : "/bin:/usr/bin";; ++at) {
    const int size = static_cast<int>(strcspn(at, ":"));
    snprintf(path, sizeof path, "%.*s/%s", size != 0 ? size : 1, size != 0 ? at : ".", name);
    // With the slash, only a folder is found.
    char folder[PATH_MAX + 1];
    snprintf(folder, sizeof folder, "%s/", path);
    const bool runs = syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0;
    if (runs && syscall(SYS_faccessat, AT_FDCWD, folder, F_OK) != 0) return path;
    Looked(AT_FDCWD, path, runs);
    at += size;
    if (*at == '\0') return name;
  }
}

// Calls `start` with `variables`, to which this library is added again if it was taken out.
template <typename Start>
int Execute(const char* path, char* const* variables, Start start) {
  if (!Preloads(variables)) {
    const char* others = ValueIn(variables, kPreload);
    if (others == nullptr) others = "";
    const std::size_t size = kPreloadSize + strlen(LibraryPath()) + strlen(others) + 2;
    std::size_t count = 0;
    while (variables != nullptr && variables[count] != nullptr) ++count;
    char** copy = static_cast<char**>(alloca((count + 2) * sizeof(char*)));
    char** end = copy;
    *end = static_cast<char*>(alloca(size));
    snprintf(*end++, size, "%s%s:%s", kPreload, LibraryPath(), others);
    for (std::size_t i = 0; i < count; ++i) {
      if (strncmp(variables[i], kPreload, kPreloadSize) != 0) *end++ = variables[i];
    }
    *end = nullptr;
    variables = copy;
  }
  Append(kExecuting, "", path);
  const int result = start(variables);
  if (result != 0) {
    Append(kNotStarted, "", path);
    if (result > 0) errno = result;  // As posix_spawn reports it.
    Looked(AT_FDCWD, path, false);
  }
  return result;
}

// system and popen start a shell by calls of their own.
void RanShell() {
  if (!Preloads(environ)) Append(kUnobservable, "", "system");
}

[[gnu::constructor]] void Start() {
  const char* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT(*int-to-ptr)
  Append(kStarted, "", program);
  Report(kRead, AT_FDCWD, program);
}

// Before glibc 2.36, dlsym gives the oldest version of a function, and realpath's is another one.
void* FindNext(const char* name) {
  void* function = strcmp(name, "realpath") == 0 ? dlvsym(RTLD_NEXT, name, "GLIBC_2.3") : nullptr;
  return function != nullptr ? function : dlsym(RTLD_NEXT, name);
}

// One argument or result. Every function below takes at most six, all in registers.
struct Word {
  void* value;
  operator int() const { return static_cast<int>(reinterpret_cast<std::intptr_t>(value)); }
  operator const char*() const { return static_cast<const char*>(value); }
  operator FILE*() const { return static_cast<FILE*>(value); }
  bool IsZero() const { return static_cast<int>(*this) == 0; }
};

}  // namespace

#define EXPORT(result, name, parameters)                                                 \
  extern "C" [[gnu::visibility("default")]] result observe_##name parameters asm(#name); \
  result observe_##name parameters

#define NEXT(name)                                                   \
  [] {                                                               \
    static std::atomic<void*> next;                                  \
    if (next == nullptr) next = FindNext(#name);                     \
    return reinterpret_cast<decltype(&observe_##name)>(next.load()); \
  }()

// Calls the real function, and then `report`, which sees its arguments as a to d.
#define WATCH(name, report)                                                           \
  EXPORT(void*, name, (void* a0, void* a1, void* a2, void* a3, void* a4, void* a5)) { \
    [[maybe_unused]] const Word result{NEXT(name)(a0, a1, a2, a3, a4, a5)};           \
    [[maybe_unused]] const Word a{a0}, b{a1}, c{a2}, d{a3};                           \
    report;                                                                           \
    return result.value;                                                              \
  }
#define WATCH_64(name, report) WATCH(name, report) WATCH(name##64, report)

// clang-format off
WATCH_64(open, Opened(AT_FDCWD, a, b, result))
WATCH(__open_2, Opened(AT_FDCWD, a, b, result))
WATCH(__open64_2, Opened(AT_FDCWD, a, b, result))
WATCH_64(openat, Opened(a, b, c, result))
WATCH(__openat_2, Opened(a, b, c, result))
WATCH(__openat64_2, Opened(a, b, c, result))
WATCH_64(creat, Opened(AT_FDCWD, a, O_WRONLY, result))
WATCH_64(fopen, OpenedStream(a, b, result))
WATCH_64(freopen, OpenedStream(a, b, result))

WATCH_64(stat, Looked(AT_FDCWD, a, result.IsZero()))
WATCH_64(lstat, Looked(AT_FDCWD, a, result.IsZero()))
WATCH_64(fstatat, Looked(a, b, result.IsZero()))
WATCH_64(__xstat, Looked(AT_FDCWD, b, result.IsZero()))
WATCH_64(__lxstat, Looked(AT_FDCWD, b, result.IsZero()))
WATCH_64(__fxstatat, Looked(b, c, result.IsZero()))
WATCH(statx, Looked(a, b, result.IsZero()))
WATCH(access, Looked(AT_FDCWD, a, result.IsZero()))
WATCH(eaccess, Looked(AT_FDCWD, a, result.IsZero()))
WATCH(euidaccess, Looked(AT_FDCWD, a, result.IsZero()))
WATCH(faccessat, Looked(a, b, result.IsZero()))
WATCH(readlink, Looked(AT_FDCWD, a, static_cast<int>(result) >= 0))
WATCH(readlinkat, Looked(a, b, static_cast<int>(result) >= 0))
WATCH(realpath, Looked(AT_FDCWD, a, result.value != nullptr))
WATCH(__realpath_chk, Looked(AT_FDCWD, a, result.value != nullptr))
WATCH(canonicalize_file_name, Looked(AT_FDCWD, a, result.value != nullptr))

WATCH(opendir, Looked(AT_FDCWD, a, result.value != nullptr, kListed))
WATCH(fdopendir, Report(kListed, a, ""))
WATCH_64(scandir, Looked(AT_FDCWD, a, static_cast<int>(result) >= 0, kListed))
WATCH_64(glob, Globbed(a))
WATCH_64(ftw, Append(kUnobservable, "", "ftw"))
WATCH_64(nftw, Append(kUnobservable, "", "nftw"))
WATCH(fts_open, Append(kUnobservable, "", "fts_open"))

WATCH(mkdir, Made(AT_FDCWD, a, result.IsZero()))
WATCH(mkdirat, Made(a, b, result.IsZero()))
WATCH(symlink, Made(AT_FDCWD, b, result.IsZero()))
WATCH(symlinkat, Made(b, c, result.IsZero()))
WATCH(link, Moved(AT_FDCWD, a, AT_FDCWD, b, result.IsZero()))
WATCH(linkat, Moved(a, b, c, d, result.IsZero()))
WATCH(rename, Moved(AT_FDCWD, a, AT_FDCWD, b, result.IsZero()))
WATCH(renameat, Moved(a, b, c, d, result.IsZero()))
WATCH(renameat2, Moved(a, b, c, d, result.IsZero()))

WATCH(system, RanShell())
WATCH(popen, RanShell())
WATCH(localtime, Append(kLocalTime, "", ""))
// clang-format on

EXPORT(const char*, getenv, (const char* name)) {
  const int error = errno;
  if (Log() != nullptr && Log()->wants_variables != 0) Append(kVariable, "", name);
  errno = error;
  return ValueIn(environ, name);
}

EXPORT(int, execve, (const char* path, char* const* argv, char* const* variables)) {
  return Execute(path, variables, [&](auto all) { return NEXT(execve)(path, argv, all); });
}

EXPORT(int, execvpe, (const char* name, char* const* argv, char* const* variables)) {
  char buffer[PATH_MAX];
  const char* path = FindOnPath(name, buffer);
  return Execute(path, variables, [&](auto all) { return NEXT(execvpe)(path, argv, all); });
}

EXPORT(int, execv, (const char* path, char* const* argv)) {
  return observe_execve(path, argv, environ);
}

EXPORT(int, execvp, (const char* name, char* const* argv)) {
  return observe_execvpe(name, argv, environ);
}

#define EXECUTE_LIST(name, call)                                                             \
  EXPORT(int, name, (const char* path, char* first, ...)) {                                  \
    va_list list;                                                                            \
    va_start(list, first);                                                                   \
    std::size_t count = 1;                                                                   \
    while (va_arg(list, char*) != nullptr) ++count;                                          \
    va_end(list);                                                                            \
    char** argv = static_cast<char**>(alloca((count + 1) * sizeof(char*)));                  \
    va_start(list, first);                                                                   \
    for (std::size_t i = 0; i <= count; ++i) argv[i] = i == 0 ? first : va_arg(list, char*); \
    const int result = call;                                                                 \
    va_end(list);                                                                            \
    return result;                                                                           \
  }

EXECUTE_LIST(execl, observe_execv(path, argv))
EXECUTE_LIST(execlp, observe_execvp(path, argv))
EXECUTE_LIST(execle, observe_execve(path, argv, va_arg(list, char**)))

#define SPAWN(name, program)                                                                 \
  EXPORT(int, name,                                                                          \
         (pid_t * pid, const char* file, void* actions, void* attributes, char* const* argv, \
          char* const* variables)) {                                                         \
    [[maybe_unused]] char buffer[PATH_MAX];                                                  \
    const char* path = program;                                                              \
    return Execute(path, variables, [&](auto all) {                                          \
      return NEXT(name)(pid, path, actions, attributes, argv, all);                          \
    });                                                                                      \
  }

SPAWN(posix_spawn, file)
SPAWN(posix_spawnp, FindOnPath(file, buffer))
