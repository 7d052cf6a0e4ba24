#include "compile/cache/manifest.h"

#include <algorithm>
#include <atomic>
#include <nlohmann/json.hpp>
#include <span>

namespace kiln::compile {
namespace {

using nlohmann::json;

constexpr store::Table kManifests{"manifest-1", true};
constexpr std::size_t kMaxEntries = 16;

json LoadEntries(store::Store& store, const Digest& key) {
  json entries = json::parse(store.GetRecord(kManifests, key).value_or("[]"), nullptr, false);
  return entries.is_array() ? entries : json::array();
}

std::optional<Digest> BlobOf(const json& entry, const char* field) {
  const auto hex = entry.find(field);
  if (hex == entry.end() || !hex->is_string()) return std::nullopt;
  return Digest::FromHex(hex->get<std::string>());
}

std::optional<std::string> LoadBlob(store::Store& store, const json& entry, const char* field) {
  const std::optional<Digest> digest = BlobOf(entry, field);
  if (digest == HashBytes("")) return "";
  return digest ? store.GetBlob(*digest) : std::nullopt;
}

// Commands read much the same headers in the same order, and share their looks at them. Two that
// began at the same place would wait for each other at every file, so each begins at its own.
std::optional<std::string> FirstChange(std::span<const Read> reads, const FileView& files,
                                       const PathMap& map) {
  const auto first_of = [&](std::span<const Read> some) -> std::optional<std::string> {
    for (const Read& read : some) {
      if (std::optional<std::string> change = read.Change(files, map)) return change;
    }
    return std::nullopt;
  };
  static std::atomic<unsigned> lookups = 0;
  // In sixteenths, and far from the last one's. The source comes early, and changes most often.
  const std::size_t start = reads.size() * (7 * lookups++ % 16) / 16;
  const std::size_t early = std::min<std::size_t>(start, 32);
  if (std::optional<std::string> change = first_of(reads.first(early))) return change;
  const std::optional<std::string> late = first_of(reads.subspan(start));
  const std::optional<std::string> middle = first_of(reads.first(start).subspan(early));
  return middle ? middle : late;
}

ManifestLookup TryEntry(store::Store& store, const json& entry, const FileView& files,
                        const PathMap& map) {
  const ManifestLookup lost{.why_missed = "its earlier result is no longer in the store"};
  const std::optional<std::string> text = LoadBlob(store, entry, "reads");
  std::optional<std::vector<Read>> reads = text ? ParseReads(*text) : std::nullopt;
  if (!reads || !entry.value("steps", json()).is_number_integer()) return lost;
  if (std::optional<std::string> change = FirstChange(*reads, files, map)) return {{}, *change};
  std::optional<std::string> output = LoadBlob(store, entry, "output");
  std::optional<std::string> diagnostics = LoadBlob(store, entry, "diagnostics");
  if (!output || !diagnostics) return lost;
  const json seconds = entry.value("seconds", json());
  return {Result{.output = std::move(*output),
                 .diagnostics = std::move(*diagnostics),
                 .reads = std::move(*reads),
                 .steps = entry["steps"].get<int>(),
                 .seconds = seconds.is_number() ? seconds.get<double>() : 0,
                 .fallback = entry.value("fallback", json()) == true,
                 .reads_blob = BlobOf(entry, "reads")}};
}

}  // namespace

ManifestLookup FindInManifest(store::Store& store, const Digest& key, const FileView& files,
                              const PathMap& map) {
  std::string why;
  for (const json& entry : LoadEntries(store, key)) {
    ManifestLookup lookup = TryEntry(store, entry, files, map);
    if (lookup.hit) return lookup;
    if (why.empty()) why = lookup.why_missed;
  }
  return {{}, why.empty() ? "this command has not run before with these options and tools" : why};
}

void AddToManifest(store::Store& store, const Digest& key, Result& result) {
  const auto put = [&](const std::string& bytes) {
    return bytes.empty() ? HashBytes("") : store.PutBlob(bytes);
  };
  result.reads_blob = put(FormatReads(result.reads));
  json entries = json::array({{{"reads", result.reads_blob->Hex()},
                               {"output", put(result.output).Hex()},
                               {"diagnostics", put(result.diagnostics).Hex()},
                               {"steps", result.steps},
                               {"seconds", result.seconds},
                               {"fallback", result.fallback}}});
  for (const json& older : LoadEntries(store, key)) {
    if (entries.size() < kMaxEntries && BlobOf(older, "reads") != result.reads_blob) {
      entries.push_back(older);
    }
  }
  store.PutRecord(kManifests, key, entries.dump());
}

}  // namespace kiln::compile
