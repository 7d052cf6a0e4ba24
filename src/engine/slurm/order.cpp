#include "engine/slurm/order.h"

#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstdlib>

#include "base/version.h"
#include "store/entry.h"
#include "store/fields.h"

namespace kiln::engine::slurm {
namespace {

using store::PackFields;
using Pairs = std::vector<std::pair<std::string, std::string>>;

store::EntryName SealOf(const std::string& name) {
  return {name + "-1", HashBytes(ProgramVersion())};
}

void WriteSealed(const fs::path& folder, const std::string& name, const Strings& fields) {
  if (access(folder.c_str(), F_OK) != 0) return;  // Withdrawn; it must not come back.
  WriteFileAtomically(folder / name, store::EncodeEntry(SealOf(name), PackFields(fields)));
}

Strings ListIn(std::string_view field) { return store::UnpackFields(field).value_or(Strings()); }

Strings ReadSealed(const fs::path& folder, const std::string& name) {
  return ListIn(
      store::DecodeEntry(SealOf(name), TryReadFile(folder / name).value_or("")).value_or(""));
}

template <typename Map, typename ToText>
std::string PackPairs(const Map& map, const ToText& to_text) {
  Strings fields;
  for (const auto& [name, value] : map) fields.insert(fields.end(), {name, to_text(value)});
  return PackFields(fields);
}

Pairs PairsIn(std::string_view field) {
  Strings list = ListIn(field);
  Pairs pairs;
  for (std::size_t i = 0; i + 1 < list.size(); i += 2)
    pairs.emplace_back(list[i], std::move(list[i + 1]));
  return pairs;
}

std::string PackFiles(const Files& files) {
  return PackPairs(files, [](const Content& content) { return content.Read(); });
}

Files FilesIn(std::string_view field) {
  Files files;
  for (auto& [name, bytes] : PairsIn(field)) files[name] = Content::Of(std::move(bytes));
  return files;
}

std::string PackPaths(const std::vector<fs::path>& paths) {
  return PackFields({paths.begin(), paths.end()});
}

std::vector<fs::path> PathsIn(std::string_view field) {
  const Strings list = ListIn(field);
  return {list.begin(), list.end()};
}

// Nothing that it could write on this machine is writable there.
std::string PackConfinement(const std::optional<Confinement>& confinement) {
  if (!confinement) return "";
  std::vector<fs::path> readable = confinement->readable;
  readable.insert(readable.end(), confinement->writable.begin(), confinement->writable.end());
  return PackFields({PackPaths(confinement->hidden), PackPaths(readable)});
}

}  // namespace

void WriteOrder(const fs::path& folder, const Step& step) {
  const auto text = [](const auto& value) { return std::string(value); };
  WriteSealed(
      folder, "order",
      {PackFields(step.argv), PackFields(step.outputs), PackFiles(step.inputs),
       PackPairs(step.env, text), PackPairs(step.unkeyed_env, text), PackPairs(step.links, text),
       PackPairs(step.tool, [](const Digest& digest) { return digest.Hex(); }),
       PackConfinement(step.confinement)});
}

std::optional<Step> ReadOrder(const fs::path& folder) {
  const Strings fields = ReadSealed(folder, "order");
  if (fields.size() != 8) return std::nullopt;
  Step step{.argv = ListIn(fields[0]), .inputs = FilesIn(fields[2]), .outputs = ListIn(fields[1])};
  for (const auto& pair : PairsIn(fields[3])) step.env.insert(pair);
  for (const auto& pair : PairsIn(fields[4])) step.unkeyed_env.insert(pair);
  for (const auto& pair : PairsIn(fields[5])) step.links.insert(pair);
  for (const auto& [path, hex] : PairsIn(fields[6])) {
    step.tool.emplace_back(path, Digest::FromHex(hex).value_or(Digest()));
  }
  if (const Strings paths = ListIn(fields[7]); paths.size() == 2) {
    step.confinement = {.hidden = PathsIn(paths[0]), .readable = PathsIn(paths[1])};
  }
  return step;
}

bool OrderStands(const fs::path& folder) {
  return access((folder / "order").c_str(), F_OK) == 0 || (errno != ENOENT && errno != ESTALE);
}

void WriteReply(const fs::path& folder, const Attempt& attempt) {
  const StepResult& result = attempt.result;
  WriteSealed(folder, "reply",
              {std::to_string(attempt.fate), std::to_string(result.status),
               std::to_string(attempt.peak_memory_bytes),
               std::to_string(std::lround(attempt.cpu_seconds * 1000)), result.out, result.err,
               PackFiles(result.outputs)});
}

std::optional<Attempt> ReadReply(const fs::path& folder) {
  const Strings fields = ReadSealed(folder, "reply");
  if (fields.size() != 7) return std::nullopt;
  const auto number = [&](int index) { return std::strtoull(fields[index].c_str(), nullptr, 10); };
  return Attempt{static_cast<Attempt::Fate>(number(0)),
                 {static_cast<int>(number(1)), fields[4], fields[5], FilesIn(fields[6])},
                 number(2),
                 static_cast<double>(number(3)) / 1000};
}

}  // namespace kiln::engine::slurm
