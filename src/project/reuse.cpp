#include "project/reuse.h"

#include "base/log.h"
#include "store/record.h"

namespace kiln::project {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProductFacts, archs, expects_gpu_code, build_folders, warnings,
                                   packages, package_imports, import_path, import_readable, listed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Evidence, receipts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BuildResult, wheel, folder_stamp, facts, evidence)

namespace {

constexpr store::Table kResults{"build-result-1"};

struct ResultRecord {
  BuildResult result;  // With the wheel's file name alone.
  std::string wheel_blob;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ResultRecord, result, wheel_blob)

// Empty if it is lost.
fs::path RestoreWheel(const Context& context, const ResultRecord& record, const fs::path& scratch) {
  const Digest blob = Digest::FromHex(record.wheel_blob).value_or(Digest());
  fs::path published = context.options.output / record.result.wheel;
  if (context.store.FileDigest(published) == blob) return published;
  const std::optional<std::string> bytes = context.store.GetPrivateBlob(blob);
  if (!bytes) return {};
  WriteFile(scratch / record.result.wheel, *bytes);
  return scratch / record.result.wheel;
}

}  // namespace

void RememberResult(store::Store& store, const Digest& key, const BuildResult& result) {
  ResultRecord record{result};
  if (!result.wheel.empty()) {
    record.result.wheel = fs::path(result.wheel).filename();
    record.wheel_blob = store.PutPrivateBlob(ReadFile(result.wheel)).Hex();
  }
  store::Save(store, kResults, key, record);
}

std::optional<BuildResult> RecallResult(const Context& context, const Digest& key,
                                        const fs::path& folder, const std::string& folder_stamp,
                                        const fs::path& scratch) {
  std::optional<ResultRecord> record = store::Load<ResultRecord>(context.store, kResults, key);
  if (!record) return std::nullopt;
  const auto out_of_date = [](const std::string& why) {
    log::Detail("the last build is out of date: " + why);
    return std::nullopt;
  };
  BuildResult& result = record->result;
  if (result.folder_stamp != folder_stamp) return out_of_date("its outputs have changed");
  // The key covers the source, and the rest of the work folder and the outputs were made from it.
  const std::optional<int> steps = context.compiler.StillHolds(
      result.evidence.receipts, {{"source", {}}, {"build", {}}, {"work", {}}, {"outputs", folder}});
  if (!steps) return out_of_date("a file that it read has changed");
  if (!result.wheel.empty()) {
    result.wheel = RestoreWheel(context, *record, scratch);
    if (result.wheel.empty()) return out_of_date("its wheel is no longer in the store");
  }
  context.engine.accounts().CountCached(*steps);
  return std::move(result);
}

}  // namespace kiln::project
