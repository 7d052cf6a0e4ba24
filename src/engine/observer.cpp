#include "engine/observer.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <string_view>
#include <unordered_map>

#include "base/embedded.h"
#include "base/error.h"
#include "engine/observer_log.h"

namespace kiln::engine {
namespace {

namespace events = observer_log;

constexpr const char* kObserverLibrary = "libtorchkiln_observe.so";

// LD_PRELOAD has no quoting.
fs::path FolderForLibrary(const fs::path& scratch) {
  std::error_code error;
  for (const fs::path& folder : {scratch, fs::temp_directory_path(error), fs::path("/var/tmp")}) {
    struct statvfs volume {};
    if (folder.native().find_first_of(" :$") == std::string::npos &&
        statvfs(folder.c_str(), &volume) == 0 && (volume.f_flag & (ST_NOEXEC | ST_RDONLY)) == 0) {
      return Absolute(folder);
    }
  }
  return scratch;
}

class LogReader {
 public:
  LogReader(const fs::path& cwd, const fs::path& own_folder) : own_folder_(own_folder) {
    std::error_code error;
    cwd_ = fs::weakly_canonical(cwd, error);
  }

  void Read(std::string_view records) {
    while (!records.empty()) {
      events::Record record{};
      std::memcpy(static_cast<void*>(&record), records.data(),
                  std::min(sizeof record, records.size()));
      if (record.size <= sizeof record || record.size > records.size()) {
        return MarkIncomplete("a program was killed");
      }
      const std::string_view text = records.substr(sizeof record, record.size - sizeof record);
      const std::string_view folder = text.substr(0, text.find('\0'));
      const std::string_view rest = text.substr(std::min(folder.size() + 1, text.size()));
      Add(record, folder, std::string(rest.substr(0, rest.find('\0'))));
      records.remove_prefix(record.size);
    }
  }

  Observation Finish(const fs::path& program) {
    const auto is_first = [&](const auto& entry) {
      const fs::path started = entry.first;
      return (program.has_parent_path() ? started : started.filename()) == program;
    };
    if (std::ranges::none_of(unreported_, is_first)) unreported_[program] = 1;
    for (const auto& [name, count] : unreported_) {
      if (count > 0) MarkIncomplete("what " + name + " reads cannot be observed");
    }
    std::erase_if(result_.accesses, [&](const Access& access) { return IsOwn(access.path); });
    return std::move(result_);
  }

  void MarkIncomplete(std::string reason) {
    if (result_.incomplete.empty()) result_.incomplete = std::move(reason);
  }

 private:
  static constexpr unsigned kOwn = 1U << 31;

  void Add(const events::Record& record, std::string_view folder, std::string name) {
    switch (record.event) {
      case events::kExecuting: ++unreported_[name]; return;
      case events::kNotStarted:
      case events::kStarted: --unreported_[name]; return;
      case events::kVariable: result_.variables.insert(name); return;
      case events::kLocalTime: result_.used_local_time = true; return;
      case events::kRead: return AddAccess({Access::kRead, Join(folder, name), record.inode});
      case events::kExamined: return AddAccess({Access::kExamined, Join(folder, name)});
      case events::kListed: return AddAccess({Access::kListed, Join(folder, name)});
      case events::kMissing: return AddAccess({Access::kMissing, Join(folder, name)});
      case events::kWritten: return AddWrite(Join(folder, name));
      case events::kUnobservable:
        return MarkIncomplete("a call of " + name + " cannot be observed");
      default: return MarkIncomplete("a program was killed");
    }
  }

  std::string Join(std::string_view folder, const std::string& name) const {
    if (folder.empty() || folder == cwd_) return name.empty() ? "." : name;
    return name.empty() ? std::string(folder) : (fs::path(folder) / name).string();
  }

  void AddAccess(Access access) {
    for (const std::string_view skipped : {"/proc/", "/sys/", "/dev/"}) {
      if (access.path.starts_with(skipped)) return;
    }
    if (access.path.starts_with(own_folder_)) return;
    unsigned& seen = seen_[access.path];
    const unsigned kind = 1U << access.kind;
    if ((seen & kind) == 0) result_.accesses.push_back(std::move(access));
    seen |= kind;
  }

  // A file is an input only if it was read before it was written.
  void AddWrite(const std::string& path) {
    unsigned& seen = seen_[path];
    if ((seen & (1U << Access::kRead)) == 0) seen |= kOwn;
  }

  bool IsOwn(const std::string& path) const { return (seen_.at(path) & kOwn) != 0; }

  std::string cwd_;
  std::string own_folder_;
  std::map<std::string, int> unreported_;           // By program: starts less reports of them.
  std::unordered_map<std::string, unsigned> seen_;  // By path: a bit for each kind, and kOwn.
  Observation result_;
};

}  // namespace

Observer::Observer(const fs::path& scratch, bool wants_variables)
    : folder_(FolderForLibrary(scratch), "torchkiln-observer-") {
  WriteFile(folder_ / kObserverLibrary, Embedded(kObserverLibrary));
  const fs::path path = folder_ / events::kFileName;
  log_ = Fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  const events::Header header{.end = sizeof header, .wants_variables = wants_variables};
  if (!log_ || !WriteAll(log_.get(), {reinterpret_cast<const char*>(&header), sizeof header})) {
    ThrowSystemError("cannot write " + path.string());
  }
}

void Observer::Attach(const fs::path& program, Environment& env,
                      std::optional<Confinement>& confinement) {
  program_ = program;
  const std::string others = Lookup(env, "LD_PRELOAD");
  env["LD_PRELOAD"] = (folder_ / kObserverLibrary).string() + (others.empty() ? "" : ":" + others);
  if (confinement) confinement->writable.push_back(folder_.path());
}

Observation Observer::Finish(const fs::path& cwd) const {
  LogReader reader(cwd, folder_.path());
  events::Header header{};
  const bool is_whole = pread(log_.get(), &header, sizeof header, 0) == sizeof header &&
                        header.has_gaps == 0 && header.end >= sizeof header &&
                        header.end <= events::kCapacity;
  std::string records(is_whole ? header.end - sizeof header : 0, '\0');
  if (!is_whole ||
      pread(log_.get(), records.data(), records.size(), sizeof header) != std::ssize(records)) {
    reader.MarkIncomplete("there was no room to list all that was read");
  }
  reader.Read(records);
  return reader.Finish(program_);
}

}  // namespace kiln::engine
