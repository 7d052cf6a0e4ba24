#include "engine/step_cache.h"

#include <cmath>
#include <cstdlib>

#include "store/fields.h"

namespace kiln::engine {
namespace {

constexpr store::Table kStepTable{"step-1", true};

std::string HashOfFields(const Strings& fields) {
  return HashBytes(store::PackFields(fields)).Hex();
}

}  // namespace

KeyParts PartsOf(const Step& step) {
  Strings tool;
  for (const auto& [path, digest] : step.tool) tool.push_back(digest.Hex());
  KeyParts parts = {{"the tool", HashOfFields(tool)},
                    {"the arguments", HashOfFields({step.argv.begin() + 1, step.argv.end()})},
                    {"the list of outputs", HashOfFields(step.outputs)}};
  for (const auto& [name, value] : step.env) parts["variable " + name] = HashOfFields({value});
  for (const auto& [name, content] : step.inputs) parts["input " + name] = content.digest().Hex();
  return parts;
}

Digest KeyOf(const KeyParts& parts) {
  Hasher hasher;
  for (const auto& [name, digest] : parts) hasher.Add(name).Add(digest);
  return hasher.Finish();
}

std::string ExplainMiss(const KeyParts& before, const KeyParts& now) {
  if (before.empty()) return "it has not run before";
  Strings changes;
  for (const auto& [name, digest] : now) {
    const auto old = before.find(name);
    if (old == before.end()) {
      changes.push_back(name + " is new");
    } else if (old->second != digest) {
      changes.push_back(name + " changed");
    }
  }
  for (const auto& [name, digest] : before) {
    if (!now.contains(name)) changes.push_back(name + " is gone");
  }
  return changes.empty() ? "its result is no longer in the store" : Join(changes, ", ");
}

void SaveResult(store::Store& store, const Digest& key, const StepResult& result) {
  Strings fields = {result.out, result.err, std::to_string(std::lround(result.seconds * 1000))};
  for (const auto& [name, content] : result.outputs) {
    store.PutBlob(content.digest(), content.Read());
    fields.insert(fields.end(), {name, content.digest().Hex()});
  }
  store.PutRecord(kStepTable, key, store::PackFields(fields));
}

std::optional<StepResult> LoadResult(store::Store& store, const Digest& key) {
  const std::optional<Strings> fields =
      store::UnpackFields(store.GetRecord(kStepTable, key).value_or(""));
  if (!fields || fields->size() < 3 || fields->size() % 2 == 0) return std::nullopt;
  StepResult result{.out = (*fields)[0], .err = (*fields)[1]};
  result.seconds = std::strtod((*fields)[2].c_str(), nullptr) / 1000;
  for (std::size_t i = 3; i < fields->size(); i += 2) {
    const std::optional<Digest> digest = Digest::FromHex((*fields)[i + 1]);
    if (!digest) return std::nullopt;
    std::optional<std::string> bytes = store.GetBlob(*digest);
    if (!bytes) return std::nullopt;
    result.outputs[(*fields)[i]] = Content::OnDisk(store, std::move(*bytes));
  }
  return result;
}

}  // namespace kiln::engine
