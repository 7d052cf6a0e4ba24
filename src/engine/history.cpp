#include "engine/history.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "store/fields.h"

namespace kiln::engine {
namespace {

constexpr store::Table kHistoryTable{"history-1"};

Digest HistoryKey(const Work& work) {
  return Hasher().Add(work.kind).Add(work.subject).Add(work.detail).Finish();
}

}  // namespace

std::optional<LastRun> Recall(store::Store& store, const Work& work) {
  const std::optional<Strings> fields =
      store::UnpackFields(store.GetRecord(kHistoryTable, HistoryKey(work)).value_or(""));
  std::array<std::uint64_t, 3> numbers{};
  if (!fields || fields->size() < numbers.size()) return std::nullopt;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const std::string& text = (*fields)[i];
    std::from_chars(text.data(), text.data() + text.size(), numbers[i]);
  }
  LastRun run{numbers[0], static_cast<double>(numbers[1]) / 1000, numbers[2]};
  for (std::size_t i = numbers.size(); i + 1 < fields->size(); i += 2) {
    run.parts[(*fields)[i]] = (*fields)[i + 1];
  }
  return run;
}

void Remember(store::Store& store, const Work& work, const LastRun& run) {
  Strings fields = {std::to_string(run.input_bytes),
                    std::to_string(std::lround(run.seconds * 1000)),
                    std::to_string(run.memory_bytes)};
  for (const auto& [name, digest] : run.parts) fields.insert(fields.end(), {name, digest});
  store.PutRecord(kHistoryTable, HistoryKey(work), store::PackFields(fields));
}

Demand Predict(const Work& work, const std::optional<LastRun>& last) {
  Demand demand{.kind = work.kind,
                .seconds = work.guessed_seconds,
                .memory_bytes = work.guessed_memory_bytes,
                .guessed = true,
                .subject = work.subject,
                .stage = work.stage,
                .urgent = work.urgent};
  if (!last) return demand;
  // The same name with another size is another project's file, or this one pruned differently.
  const auto [smaller, larger] = std::minmax(work.input_bytes, last->input_bytes);
  if (work.input_bytes != 0 && larger - smaller > larger / 5) return demand;
  demand.seconds = last->seconds;
  if (last->memory_bytes == 0) return demand;
  demand.memory_bytes = last->memory_bytes + last->memory_bytes / 16;
  demand.guessed = false;
  return demand;
}

}  // namespace kiln::engine
