#include "cli/commands.h"

#include <fmt/core.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "cli/options.h"
#include "store/store.h"
#include "store/upkeep.h"

namespace kiln::cli {
namespace {

struct CacheOptions {
  bool json = false;
  std::string max_size;
};

int CacheInfo(const CacheOptions& options) {
  const Environment env = CurrentEnvironment();
  const fs::path root = store::DefaultRoot(env);
  const std::uint64_t limit = store::SizeLimit(env);
  const store::Inventory inventory = store::TakeInventory(root);
  if (options.json) {
    nlohmann::json tables = nlohmann::json::object();
    for (const auto& [name, amount] : inventory.tables) {
      tables[name] = {{"entries", amount.entries}, {"size_bytes", amount.bytes}};
    }
    PrintJson({{"path", root.string()},
               {"entries", inventory.total.entries},
               {"size_bytes", inventory.total.bytes},
               {"limit_bytes", limit},
               {"other_bytes", inventory.other_bytes},
               {"tables", tables}});
    return 0;
  }
  fmt::print("{}\n{} entries, {} of at most {}\n", root.string(), inventory.total.entries,
             FormatSize(inventory.total.bytes), FormatSize(limit));
  for (const auto& [name, amount] : inventory.tables) {
    fmt::print("  {:<20} {:>8} {:>10}\n", name, amount.entries, FormatSize(amount.bytes));
  }
  fmt::print("{} in other files, such as toolchains and working folders\n",
             FormatSize(inventory.other_bytes));
  return 0;
}

int CacheVerify(const CacheOptions& options) {
  const fs::path root = store::DefaultRoot(CurrentEnvironment());
  const store::Verdict verdict = store::VerifyEntries(root);
  const Strings damaged(verdict.damaged.begin(), verdict.damaged.end());
  if (options.json) {
    PrintJson({{"path", root.string()}, {"checked", verdict.checked}, {"damaged", damaged}});
  } else {
    for (const std::string& path : damaged) fmt::print("damaged: {}\n", path);
    fmt::print("{} entries checked, {} damaged\n", verdict.checked, damaged.size());
  }
  if (damaged.empty()) return 0;
  log::Note("damaged entries are removed where the store can be written; builds make them again");
  return 1;
}

int CacheTrim(const CacheOptions& options) {
  const Environment env = CurrentEnvironment();
  const fs::path root = store::DefaultRoot(env);
  const std::uint64_t limit =
      options.max_size.empty() ? store::SizeLimit(env) : ParseSize(options.max_size);
  const auto [removed, kept] = store::TrimEntries(root, limit);
  if (options.json) {
    PrintJson({{"path", root.string()},
               {"removed_entries", removed.entries},
               {"removed_bytes", removed.bytes},
               {"entries", kept.entries},
               {"size_bytes", kept.bytes},
               {"limit_bytes", limit}});
  } else {
    fmt::print("removed {} entries ({}); {} are left ({})\n", removed.entries,
               FormatSize(removed.bytes), kept.entries, FormatSize(kept.bytes));
  }
  return 0;
}

int CacheClear(CacheOptions options) {
  options.max_size = "0";
  CacheTrim(options);
  const std::uint64_t left =
      store::TakeInventory(store::DefaultRoot(CurrentEnvironment())).other_bytes;
  if (left >= (1 << 20)) {
    log::Note(
        fmt::format("{} of toolchains, downloads and build folders stay, since installed "
                    "programs may use them",
                    FormatSize(left)));
  }
  return 0;
}

}  // namespace

Subcommand CacheCommand() {
  const auto options = std::make_shared<CacheOptions>();
  const Option json{"--json", "", "Print one JSON object", &options->json};
  const Option max_size{"--max-size", "SIZE",
                        "What to leave; 0 empties it (default: TORCHKILN_CACHE_SIZE, else 20G)",
                        &options->max_size};
  return {.name = "cache",
          .summary = "Look after the store",
          .example = "torchkiln cache info",
          .children = {
              {"info",
               "Show where the store is and what it holds",
               "torchkiln cache info --json",
               {json},
               [options] { return CacheInfo(*options); }},
              {"verify",
               "Check every entry, and remove the damaged ones",
               "torchkiln cache verify",
               {json},
               [options] { return CacheVerify(*options); }},
              {"trim",
               "Remove the entries that have gone unused for longest",
               "torchkiln cache trim --max-size 5G",
               {json, max_size},
               [options] { return CacheTrim(*options); }},
              {"clear", "Remove every cached result", "torchkiln cache clear", {json}, [options] {
                 return CacheClear(*options);
               }}}};
}

}  // namespace kiln::cli
