#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "store/store.h"

// The codec of every new table. A record is a struct as a CBOR map, so its strings may hold any
// bytes. Give the struct to NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE, and raise the number in the table's
// name when a field comes or changes its meaning.
namespace kiln::store {

template <typename Record>
void Save(Store& store, const Table& table, const Digest& key, const Record& record) {
  std::string bytes;
  nlohmann::json::to_cbor(nlohmann::json(record), bytes);
  store.PutRecord(table, key, bytes);
}

// A record of another shape is a miss.
template <typename Record>
std::optional<Record> Load(Store& store, const Table& table, const Digest& key) {
  const std::optional<std::string> bytes = store.GetRecord(table, key);
  if (!bytes) return std::nullopt;
  try {
    return nlohmann::json::from_cbor(*bytes).get<Record>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace kiln::store
