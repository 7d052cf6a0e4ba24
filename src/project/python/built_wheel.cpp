#include "project/python/built_wheel.h"

#include <nlohmann/json.hpp>

#include "base/log.h"

namespace kiln::project::python {
namespace {

// A CBOR map: "name" and "blob" (hex) of the wheel, and "archs", "expects_gpu_code" and "receipts"
// as in BuiltWheel.
constexpr store::Table kBuiltWheels{"python-wheel-1"};

}  // namespace

void RememberWheel(store::Store& store, const Digest& key, const BuiltWheel& wheel) {
  if (!wheel.receipts) {
    log::Detail("the wheel is not kept: what one of its compiler calls read is not known");
    return;
  }
  std::string record;
  nlohmann::json::to_cbor({{"name", wheel.file.filename().string()},
                           {"blob", store.PutPrivateBlob(ReadFile(wheel.file)).Hex()},
                           {"archs", wheel.archs},
                           {"expects_gpu_code", wheel.expects_gpu_code},
                           {"receipts", *wheel.receipts}},
                          record);
  store.PutRecord(kBuiltWheels, key, record);
}

std::optional<BuiltWheel> RecallWheel(const Context& context, const Digest& key,
                                      const fs::path& folder) {
  const nlohmann::json record = nlohmann::json::from_cbor(
      context.store.GetRecord(kBuiltWheels, key).value_or(""), true, false);
  if (!record.is_object()) return std::nullopt;
  const Strings receipts = record.at("receipts");
  // The key covers the sources, and what the build made of them is gone.
  const std::optional<int> steps =
      context.compiler.StillHolds(receipts, {{"source", {}}, {"build", {}}, {"work", {}}});
  const std::optional<Digest> blob = Digest::FromHex(record.at("blob").get<std::string>());
  const std::optional<std::string> bytes =
      steps && blob ? context.store.GetPrivateBlob(*blob) : std::nullopt;
  if (!steps || !bytes) {
    log::Detail("the last wheel is out of date: a header or library has changed");
    return std::nullopt;
  }
  BuiltWheel wheel{folder / record.at("name").get<std::string>(), record.at("archs"),
                   record.at("expects_gpu_code"), receipts};
  WriteFile(wheel.file, *bytes);
  context.engine.CountCached(*steps);
  return wheel;
}

}  // namespace kiln::project::python
