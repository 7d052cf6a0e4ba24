#include "compile/cache/receipt.h"

#include <algorithm>
#include <unordered_set>

#include "base/log.h"

namespace kiln::compile {

std::string MakeReceipt(const Digest& reads, int steps, const fs::path& cwd, const PathMap& map) {
  Strings words = {"1", reads.Hex(), std::to_string(steps), cwd};
  for (const Root& root : map.roots()) words.insert(words.end(), {root.name, root.path});
  return ShellJoin(words);
}

std::optional<int> CheckReceipts(store::Store& store, const Strings& receipts,
                                 const std::vector<Root>& vouched) {
  int steps = 0;
  std::unordered_set<std::string> checked;  // Most headers are read by every source.
  for (const std::string& receipt : receipts) {
    const Strings words = ShellSplit(receipt);
    if (words.size() < 4 || words[0] != "1") return std::nullopt;
    const std::optional<std::string> text =
        store.GetBlob(Digest::FromHex(words[1]).value_or(Digest{}));
    const std::optional<std::vector<Read>> reads = text ? ParseReads(*text) : std::nullopt;
    if (!reads) return std::nullopt;
    steps += std::atoi(words[2].c_str());

    const Request request{.cwd = words[3]};
    std::vector<Root> roots;
    for (std::size_t i = 4; i + 1 < words.size(); i += 2) roots.push_back({words[i], words[i + 1]});
    const PathMap map(roots, request.cwd);
    const FileView files(store, request);
    for (Read read : *reads) {
      if (read.kind == Read::kVariables) continue;  // The caller vouches for these too.
      read.path = map.Unmap(read.path);
      // The vouched folders may be gone, so a path that climbs out of one is tidied first.
      const auto is_vouched = [&] {
        const Root* root = map.RootOf(read.path);
        return root != nullptr && std::ranges::count(vouched, root->name, &Root::name) != 0;
      };
      if (!read.path.starts_with('/') || is_vouched()) {
        read.path = Absolute(read.path, request.cwd);
        if (is_vouched()) continue;
      }
      const auto holds_it = [&](const Root& root) {
        return !root.path.empty() && IsWithin(read.path, root.path);
      };
      if (std::ranges::any_of(vouched, holds_it)) continue;
      const bool is_new =
          checked.insert(static_cast<char>(read.kind) + read.fingerprint + read.path).second;
      if (const std::optional<std::string> change =
              is_new ? read.Change(files, map) : std::nullopt) {
        log::Detail(*change);
        return std::nullopt;
      }
    }
  }
  return steps;
}

}  // namespace kiln::compile
