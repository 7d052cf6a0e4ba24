#include "project/source_record.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>

#include "package/wheel.h"
#include "project/script_sandbox.h"
#include "source/git.h"
#include "source/spec.h"
#include "store/record.h"

namespace kiln::project {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SourceRecord, kind, url, env, config_settings, patches, exclude,
                                   backend, archs)

namespace {

constexpr store::Table kLocalSources{"local-source-1"};

bool IsSecretName(std::string name) {
  for (char& c : name) {
    const auto byte = static_cast<unsigned char>(c);
    c = std::isalnum(byte) != 0 ? static_cast<char>(std::toupper(byte)) : '_';
  }
  return IsWithheld(name);
}

// A URL may carry a login, or a token in its query.
std::string WithBareUrls(const std::string& text) {
  Strings words = Split(text, ' ');
  for (std::string& word : words) {
    if (!Contains(word, "://")) continue;
    word = source::WithoutCredentials(word);
    const std::size_t query = word.find('?');
    if (query != std::string::npos) word.erase(query, word.find('#', query) - query);
  }
  return AsUtf8(Join(words, " "));
}

Digest KeyOfNativeFiles(std::string_view record) {
  std::set<std::string> hashes;
  for (const package::RecordRow& row : package::ParseRecord(record)) {
    if (Contains(row.path, ".so")) hashes.insert(fs::path(row.path).filename().string() + row.hash);
  }
  return HashBytes(Join({hashes.begin(), hashes.end()}, "\n"));
}

}  // namespace

SourceRecord SourceRecord::Of(const std::string& origin, const BuildOptions& options,
                              const toolchain::Toolchain& tools, Strings patches) {
  const source::SourceSpec spec = source::SourceSpec::Parse(origin);
  SourceRecord record{.kind = "local",
                      .patches = std::move(patches),
                      .exclude = options.python.exclude,
                      .backend = options.toolchain.backend};
  if (spec.kind == source::SourceSpec::kRequirement) {
    record.kind = "index";
  } else if (!spec.IsLocal()) {
    record.kind = spec.KindName();
    record.url = WithBareUrls(origin);
  }
  for (const auto& [name, value] : options.env) {
    if (!IsSecretName(name)) record.env[name] = WithBareUrls(value);
  }
  for (const std::string& setting : options.python.config_settings) {
    const Strings names = Split(setting.substr(0, setting.rfind('=')), '=');
    if (std::ranges::none_of(names, IsSecretName)) {
      record.config_settings.push_back(WithBareUrls(setting));
    }
  }
  for (std::string& text : record.patches) text = AsUtf8(text);
  if (tools.archs_requested) record.archs = tools.Archs();
  return record;
}

std::optional<SourceRecord> SourceRecord::OfInstalled(const fs::path& dist_info) {
  try {
    const std::string text = TryReadFile(dist_info / "torchkiln.json").value_or("");
    return nlohmann::json::parse(text).at("source").get<SourceRecord>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

nlohmann::json SourceRecord::ToJson() const { return *this; }

void RememberLocalSource(store::Store& store, const fs::path& wheel, const std::string& source) {
  const package::Wheel opened = package::Wheel::Open(wheel);
  store::Save(store, kLocalSources, KeyOfNativeFiles(opened.Read(opened.dist_info() + "/RECORD")),
              source);
}

std::string RecallLocalSource(store::Store& store, const fs::path& dist_info) {
  const Digest key = KeyOfNativeFiles(TryReadFile(dist_info / "RECORD").value_or(""));
  return store::Load<std::string>(store, kLocalSources, key).value_or("");
}

}  // namespace kiln::project
