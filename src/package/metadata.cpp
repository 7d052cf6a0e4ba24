#include "package/metadata.h"

#include <algorithm>

namespace kiln::package {
namespace {

std::string CsvField(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return '"' + ReplaceAll(text, "\"", "\"\"") + '"';
}

// Reads one row and removes it from `text`.
Strings TakeCsvRow(std::string_view& text) {
  Strings fields(1);
  bool quoted = false;
  for (char last = 0; !text.empty();) {
    const char c = text.front();
    text.remove_prefix(1);
    if (c == '"' && (quoted || last == '"' || fields.back().empty())) {
      if (!quoted && last == '"') fields.back() += c;
      quoted = !quoted;
    } else if (!quoted && (c == '\n' || c == '\r')) {
      break;
    } else if (!quoted && c == ',') {
      fields.emplace_back();
    } else {
      fields.back() += c;
    }
    last = c;
  }
  return fields;
}

}  // namespace

Metadata::Metadata(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    const std::size_t length = std::min(line.size() + 1, text.size());
    if (line.ends_with('\r')) line.remove_suffix(1);
    const std::size_t colon = line.find(':');
    if (!fields_.empty() && (line.starts_with(' ') || line.starts_with('\t'))) {
      fields_.back().second.append("\n").append(line);
    } else if (colon != std::string_view::npos) {
      fields_.emplace_back(line.substr(0, colon), Trim(line.substr(colon + 1)));
    } else {
      break;
    }
    text.remove_prefix(length);
  }
  body_ = text;
}

std::string Metadata::Get(std::string_view name) const {
  const Strings values = GetAll(name);
  return values.empty() ? "" : values[0];
}

Strings Metadata::GetAll(std::string_view name) const {
  Strings values;
  for (const auto& [key, value] : fields_) {
    if (ToLower(key) == ToLower(name)) values.push_back(value);
  }
  return values;
}

void Metadata::Set(std::string_view name, const Strings& values) {
  const auto named = [&](const auto& field) { return ToLower(field.first) == ToLower(name); };
  auto place = std::ranges::find_if(fields_, named) - fields_.begin();
  std::erase_if(fields_, named);
  for (const std::string& value : values) fields_.emplace(fields_.begin() + place++, name, value);
}

std::string Metadata::Text() const {
  std::string text;
  for (const auto& [name, value] : fields_) text += name + ": " + value + "\n";
  return text + body_;
}

std::vector<RecordRow> ParseRecord(std::string_view text) {
  std::vector<RecordRow> rows;
  while (!text.empty()) {
    Strings fields = TakeCsvRow(text);
    fields.resize(3);
    if (fields[0].empty()) continue;
    rows.push_back({std::move(fields[0]), std::move(fields[1]), std::move(fields[2])});
  }
  return rows;
}

std::string FormatRecord(const std::vector<RecordRow>& rows) {
  std::string text;
  for (const RecordRow& row : rows) {
    text += CsvField(row.path) + "," + row.hash + "," + row.size + "\n";
  }
  return text;
}

std::string RecordHash(const Digest& digest) {
  std::string text = digest.Base64();
  std::erase(text, '=');
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return "sha256=" + text;
}

std::string NormalizeName(std::string_view name, char separator) {
  return ToLower(Join(SplitAny(name, "-_."), std::string(1, separator)));
}

}  // namespace kiln::package
