#include "store/fields.h"

#include <charconv>

namespace kiln::store {

std::string PackFields(const Strings& fields) {
  std::string bytes;
  for (const std::string& field : fields) {
    bytes.append(std::to_string(field.size())).append(":").append(field);
  }
  return bytes;
}

std::optional<Strings> UnpackFields(std::string_view bytes) {
  Strings fields;
  while (!bytes.empty()) {
    std::size_t size = 0;
    const auto [end, error] = std::from_chars(bytes.data(), bytes.data() + bytes.size(), size);
    bytes.remove_prefix(end - bytes.data());
    if (error != std::errc() || !bytes.starts_with(':') || size >= bytes.size())
      return std::nullopt;
    fields.emplace_back(bytes.substr(1, size));
    bytes.remove_prefix(1 + size);
  }
  return fields;
}

}  // namespace kiln::store
