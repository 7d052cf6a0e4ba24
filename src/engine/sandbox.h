#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/process.h"

namespace kiln::engine {

// What a confined program may touch. It sees the machine's files read-only at their usual paths,
// but for /tmp, /var/tmp and /run, which are hidden, and sockets outside `writable` that are not
// themselves named in `readable`. Of nested paths the inner one wins, so a store that may lie in a
// `writable` folder belongs in `readable`.
struct Confinement {
  std::vector<fs::path> writable;
  // Replaced by empty folders, except for the `readable` and `writable` paths inside them.
  std::vector<fs::path> hidden;
  std::vector<fs::path> readable;
  fs::path temporary;  // Seen as /tmp, behind any `readable` and `writable` paths there.
  bool network = false;
  bool gpus = false;  // Whether it sees their devices.

  // Files that are seen as other files, which is the only way to take one out of a shared folder.
  std::map<fs::path, fs::path> replaced;
};

// The files as a confined program sees them, for looking on its behalf. It remembers where each
// folder leads, so it is for one piece of work.
class SandboxView {
 public:
  // Gives the target of a symbolic link on the host, or an empty path for anything else.
  using LinkReader = std::function<fs::path(const fs::path&)>;
  explicit SandboxView(const Confinement& confinement, LinkReader read_link = nullptr);
  ~SandboxView();

  // Where an absolute path really leads, with its links followed as the sandbox would follow them.
  // Empty if that is hidden.
  fs::path Locate(const fs::path& inside) const;
  // Nothing unless it is a regular file, in sight, of at most `limit` bytes. A link that is changed
  // meanwhile cannot lead this elsewhere.
  std::optional<std::string> Read(const fs::path& inside, std::uint64_t limit) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Why commands cannot be confined on this machine, or nullopt if they can. The first call tries it,
// which takes a few milliseconds.
const std::optional<std::string>& WhyNoSandbox();

// The same command, run under bubblewrap, with no sight of other processes. It ends when we do.
Command Confine(Command command, const Confinement& confinement);

}  // namespace kiln::engine
