#include "engine/sandbox.h"

#include <fcntl.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/error.h"
#include "base/memo.h"

namespace kiln::engine {
namespace {

struct Mount {
  // Of two mounts at one path, the later kind wins.
  enum Kind { kEmpty, kTemporary, kReadable, kWritable };
  fs::path inside;
  Kind kind;
  fs::path source;
};

fs::path RealPath(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(Absolute(path), error);
  return Absolute(error ? path : real);
}

// The mount that decides what is seen at `path`, given mounts in order. Null for the machine's own.
const Mount* Covering(const std::vector<Mount>& mounts, const fs::path& path) {
  const Mount* found = nullptr;
  for (const Mount& mount : mounts) {
    if (IsWithin(path, mount.inside)) found = &mount;
  }
  return found;
}

// Outer paths first. Mounts go at real paths, since bubblewrap cannot mount through a link. A path
// whose link is itself hidden is mounted under that name too.
std::vector<Mount> PlanMounts(const Confinement& confinement) {
  std::vector<Mount> mounts;
  const auto sort = [&] {
    std::ranges::sort(mounts, [](const Mount& a, const Mount& b) {
      return std::tie(a.inside, a.kind) < std::tie(b.inside, b.kind);
    });
  };
  std::error_code error;
  std::vector<fs::path> hidden = confinement.hidden;
  hidden.insert(hidden.end(), {"/tmp", "/var/tmp", "/run", "/var/run"});
  for (const fs::path& path : hidden) {
    const fs::path real = RealPath(path);
    if (real != "/" && fs::is_directory(real, error)) mounts.push_back({real, Mount::kEmpty});
  }
  if (!confinement.temporary.empty()) {
    mounts.push_back({RealPath("/tmp"), Mount::kTemporary, RealPath(confinement.temporary)});
  }
  std::vector<Mount> aliases;
  const auto show = [&](const fs::path& path, Mount::Kind kind) {
    if (!fs::exists(path, error)) return;
    const fs::path real = RealPath(path);
    if (real == "/") return;
    mounts.push_back({real, kind, real});
    if (Absolute(path) != real) aliases.push_back({Absolute(path), kind, real});
  };
  for (const fs::path& path : confinement.readable) show(path, Mount::kReadable);
  for (const fs::path& path : confinement.writable) show(path, Mount::kWritable);
  if (confinement.network) show("/etc/resolv.conf", Mount::kReadable);  // Often a link into /run.
  sort();
  std::ranges::sort(aliases, {}, &Mount::inside);
  for (const Mount& alias : aliases) {
    const Mount* above = Covering(mounts, alias.inside);
    if (above == nullptr || above->kind >= Mount::kReadable) continue;
    mounts.push_back(alias);
    sort();
  }
  return mounts;
}

// A read-only mount does not stop a connect(), so each socket that is in sight gets covered.
void CoverSockets(const std::vector<Mount>& mounts, Strings& argv) {
  std::set<std::string> bound;
  for (const std::string& line : SplitLines(TryReadFile("/proc/net/unix").value_or(""))) {
    const std::size_t path = line.find(" /");
    if (path != std::string::npos) bound.insert(line.substr(path + 1));
  }
  for (const std::string& name : bound) {
    std::error_code error;
    const fs::path socket = fs::canonical(name, error);
    if (error || IsWithin(socket, "/dev") || !fs::is_socket(socket, error)) continue;
    const auto cover = [&](const fs::path& inside, const Mount* mount) {
      if (Covering(mounts, inside) != mount) return;
      argv.insert(argv.end(), {"--ro-bind", "/dev/null", inside});
    };
    cover(socket, nullptr);
    for (const Mount& mount : mounts) {
      if (mount.kind == Mount::kReadable && socket != mount.source &&
          IsWithin(socket, mount.source)) {
        cover(mount.inside / socket.lexically_relative(mount.source), &mount);
      }
    }
  }
}

void AddMountOptions(const Confinement& confinement, Strings& argv) {
  const std::vector<Mount> mounts = PlanMounts(confinement);
  argv.insert(argv.end(), {"--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"});
  if (confinement.gpus) {
    for (const fs::path& device : fs::directory_iterator("/dev")) {
      const std::string name = device.filename();
      if (name.starts_with("nvidia") || name == "kfd" || name == "dri" || name == "dxg") {
        argv.insert(argv.end(), {"--dev-bind", device, device});
      }
    }
  }
  // Root needs no capability to write there.
  argv.insert(argv.end(), {"--ro-bind-try", "/proc/sys", "/proc/sys"});
  for (const Mount& mount : mounts) {
    if (mount.kind == Mount::kEmpty) {
      argv.insert(argv.end(), {"--tmpfs", mount.inside});
    } else {
      const char* option = mount.kind == Mount::kReadable ? "--ro-bind" : "--bind";
      argv.insert(argv.end(), {option, mount.source, mount.inside});
    }
  }
  for (const auto& [file, other] : confinement.replaced) {
    const fs::path real = RealPath(file);
    const Mount* mount = Covering(mounts, real);
    if (mount != nullptr && mount->kind < Mount::kReadable) continue;
    argv.insert(argv.end(), {"--ro-bind", other, real});
  }
  CoverSockets(mounts, argv);
}

std::optional<std::string> ProbeSandbox() {
  try {
    const ProcessResult result = RunProcess(
        Confine({.argv = {"/bin/sh", "-c", ":"}, .cwd = "/", .timeout_seconds = 30}, {}));
    if (result.ok()) return std::nullopt;
    return "bubblewrap cannot make a sandbox here: " + std::string(Trim(result.err));
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

struct SandboxView::State {
  // Empty if it is hidden. The sandbox has a /proc and a /dev of its own.
  fs::path OnHost(const fs::path& inside) const {
    const Mount* mount = Covering(mounts, inside);
    if (mount == nullptr)
      return IsWithin(inside, "/proc") || IsWithin(inside, "/dev") ? "" : inside;
    if (mount->kind == Mount::kEmpty) return {};
    if (mount->source == mount->inside) return inside;
    return Absolute(mount->source / inside.lexically_relative(mount->inside));
  }

  bool Shows(const fs::path& host) const {
    return OnHost(host) == host || std::ranges::any_of(mounts, [&](const Mount& mount) {
             return mount.kind == Mount::kTemporary && IsWithin(host, mount.source);
           });
  }

  // The same place without links, still as the sandbox names it. Empty if the links go round.
  fs::path Resolve(fs::path folder, const fs::path& path, int& links) const {
    for (const fs::path& part : path) {
      if (folder.empty() || part == "." || part.empty()) continue;
      const fs::path next = part == ".." ? folder.parent_path() : folder / part;
      std::error_code error;
      const fs::path host = OnHost(next);
      const fs::path target = read_link ? read_link(host) : fs::read_symlink(host, error);
      folder = target.empty() ? next : ++links > 40 ? "" : Resolve(folder, target, links);
    }
    return folder;
  }

  const std::vector<Mount> mounts;
  const LinkReader read_link;
  Memo<std::string, fs::path> folders;
};

SandboxView::SandboxView(const Confinement& confinement, LinkReader read_link)
    : state_(new State{PlanMounts(confinement), std::move(read_link)}) {}

SandboxView::~SandboxView() = default;

fs::path SandboxView::Locate(const fs::path& inside) const {
  int links = 0;
  const fs::path parent = inside.parent_path();
  const fs::path& folder =
      state_->folders.Get(parent, [&] { return state_->Resolve("/", parent, links); });
  const fs::path resolved = state_->Resolve(folder, inside.filename(), links);
  return resolved.empty() ? resolved : state_->OnHost(resolved);
}

std::optional<std::string> SandboxView::Read(const fs::path& inside, std::uint64_t limit) const {
  const Fd file(open(Locate(inside).c_str(), O_PATH | O_CLOEXEC));
  const fs::path opened = "/proc/self/fd/" + std::to_string(file.get());
  std::error_code error;
  if (!file || fs::file_size(opened, error) > limit || error ||
      !state_->Shows(fs::read_symlink(opened))) {
    return std::nullopt;
  }
  return TryReadFile(opened);
}

const std::optional<std::string>& WhyNoSandbox() {
  static const std::optional<std::string> reason = ProbeSandbox();
  return reason;
}

Command Confine(Command command, const Confinement& confinement) {
  static const std::optional<fs::path> bwrap = FindProgram("bwrap", CurrentEnvironment());
  if (!bwrap) throw Error("bubblewrap (bwrap) is not installed", "install the package bubblewrap");
  Strings argv = {*bwrap,          "--unshare-all", "--die-with-parent",
                  "--new-session", "--cap-drop",    "ALL"};
  if (confinement.network) argv.emplace_back("--share-net");
  AddMountOptions(confinement, argv);
  // The variables take effect only inside: LD_PRELOAD must not reach bubblewrap itself.
  for (const auto& [name, value] : command.env ? *command.env : CurrentEnvironment()) {
    if (!name.empty()) argv.insert(argv.end(), {"--setenv", name, value});
  }
  if (!command.cwd.empty()) argv.insert(argv.end(), {"--chdir", Absolute(command.cwd)});
  // bubblewrap does not wait for its own init process, which loses the command's CPU time and
  // leaves a zombie. A shell takes that place; the command itself would ignore signals there.
  std::string script = R"((exec "$@"); exit $?)";
  // bubblewrap overwrites PWD, by which a step keeps the name of its folder out of its output.
  if (command.env && Lookup(*command.env, "PWD") == "/proc/self/cwd") {
    script.insert(0, "export PWD=/proc/self/cwd; ");
  }
  argv.insert(argv.end(), {"--as-pid-1", "--", "/bin/sh", "-c", script, "sh"});
  argv.insert(argv.end(), command.argv.begin(), command.argv.end());
  command.argv = std::move(argv);
  command.env = Environment();
  if (!command.cwd.empty()) command.cwd = "/";  // It may exist only inside.
  return command;
}

}  // namespace kiln::engine
