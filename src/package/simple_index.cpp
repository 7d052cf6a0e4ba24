#include "package/simple_index.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"
#include "base/url.h"
#include "package/label.h"
#include "package/variant.h"
#include "package/wheel.h"

namespace kiln::package {
namespace {

constexpr const char* kIndexFolder = "simple";
constexpr std::string_view kGeneratorTag = R"(<meta name="generator" content="torchkiln">)";

struct IndexedWheel {
  fs::path path;  // From the indexed folder.
  std::string project;
  std::string label;
  Digest digest;
  std::string metadata;
};

std::string EscapeHtml(std::string_view text) {
  std::string escaped = ReplaceAll(text, "&", "&amp;");
  escaped = ReplaceAll(ReplaceAll(escaped, "<", "&lt;"), ">", "&gt;");
  return ReplaceAll(escaped, "\"", "&quot;");
}

std::string IndexPage(const std::string& title, const Strings& links) {
  return fmt::format(
      "<!DOCTYPE html>\n<html>\n<head>\n<meta charset=\"utf-8\">\n"
      "<meta name=\"pypi:repository-version\" content=\"1.0\">\n{}\n<title>{}</title>\n</head>\n"
      "<body>\n{}<br>\n</body>\n</html>\n",
      kGeneratorTag, EscapeHtml(title), Join(links, "<br>\n"));
}

// `up` leads from the page to the indexed folder.
std::string LinkToWheel(const IndexedWheel& wheel, const std::string& up) {
  // PEP 714 renamed the attribute; installers before it read only the old name.
  std::string attributes =
      fmt::format(R"(data-core-metadata="sha256={0}" data-dist-info-metadata="sha256={0}")",
                  HashBytes(wheel.metadata).Hex());
  if (const std::string python = Metadata(wheel.metadata).Get("Requires-Python"); !python.empty()) {
    attributes += fmt::format(R"( data-requires-python="{}")", EscapeHtml(python));
  }
  return fmt::format(R"(<a href="{}{}#sha256={}" {}>{}</a>)", up, EscapePath(wheel.path.native()),
                     wheel.digest.Hex(), attributes, EscapeHtml(wheel.path.filename().native()));
}

// The index of one label, or with "" that of every wheel. Returns its projects.
Strings WritePages(const fs::path& top, const std::vector<IndexedWheel>& wheels,
                   const std::string& label) {
  std::map<std::string, Strings> links;
  for (const IndexedWheel& wheel : wheels) {
    if (!label.empty() && !wheel.label.empty() && wheel.label != label) continue;
    links[wheel.project].push_back(LinkToWheel(wheel, label.empty() ? "../../" : "../../../"));
  }
  Strings projects, project_links;
  for (const auto& [project, files] : links) {
    WriteFile(top / label / project / "index.html", IndexPage("Links for " + project, files));
    projects.push_back(project);
    project_links.push_back(
        fmt::format(R"(<a href="{}/">{}</a>)", EscapePath(project), EscapeHtml(project)));
  }
  WriteFile(top / label / "index.html", IndexPage("Simple index", project_links));
  return projects;
}

std::vector<IndexedWheel> FindWheels(const fs::path& folder) {
  std::vector<IndexedWheel> wheels;
  std::map<fs::path, fs::path> by_name;
  for (const fs::path& file : ListFiles(folder)) {
    // Hidden ones are a running build's, or the "._" files of an archive from macOS.
    if (file.extension() != ".whl" || Contains("/" + file.native(), "/.")) continue;
    const std::optional<WheelName> name = WheelName::Parse(file.filename().native());
    if (!name || NormalizeName(name->distribution).empty()) {
      throw InputError(fmt::format("{} is not named as a wheel must be", (folder / file).string()),
                       "give it its name back: NAME-VERSION-PYTHON-ABI-PLATFORM.whl");
    }
    if (const auto [first, is_new] = by_name.emplace(file.filename(), file); !is_new) {
      throw InputError(fmt::format("{} and {} have one name, so no installer could tell them apart",
                                   (folder / first->second).string(), (folder / file).string()),
                       "build them with --label, or remove one");
    }
    wheels.push_back({file, NormalizeName(name->distribution), LabelOf(name->version)});
  }
  return wheels;
}

void RequireOurIndex(const fs::path& place) {
  const bool is_ours = Contains(TryReadFile(place / "index.html").value_or(""), kGeneratorTag);
  std::error_code error;
  if (!fs::exists(place, error) || (fs::is_directory(place, error) && ListFolder(place).empty())) {
    return;
  }
  const auto is_page = [](const fs::path& file) { return file.filename() == "index.html"; };
  if (is_ours && std::ranges::all_of(ListFiles(place), is_page)) return;
  throw InputError(fmt::format("{} holds files that torchkiln did not write", place.string()),
                   "move them away, since the index replaces that folder");
}

}  // namespace

IndexSummary WriteSimpleIndex(const fs::path& folder) {
  std::error_code error;
  std::vector<IndexedWheel> wheels;
  if (fs::is_directory(folder, error)) wheels = FindWheels(folder);
  if (wheels.empty()) {
    throw InputError(fmt::format("{} is not a folder with wheels in it", folder.string()),
                     "name the folder that `torchkiln build -o` wrote to");
  }
  RequireOurIndex(folder / kIndexFolder);
  ParallelFor(wheels.size(), [&](std::size_t index) {
    IndexedWheel& listed = wheels[index];
    const Wheel wheel = Wheel::Open(folder / listed.path);
    listed.metadata = wheel.Read(wheel.dist_info() + "/METADATA");
    listed.digest = HashFile(folder / listed.path);
  });

  std::set<std::string> labels;
  for (const IndexedWheel& wheel : wheels) {
    const fs::path metadata = folder / (wheel.path.native() + ".metadata");
    // An untouched file is not sent again by whatever copies the folder to a server.
    if (TryReadFile(metadata) != wheel.metadata) WriteFileAtomically(metadata, wheel.metadata);
    if (Contains(wheel.label, ".")) labels.insert(wheel.label);
  }
  const TempDir scratch;
  IndexSummary summary{.wheels = wheels.size(),
                       .projects = WritePages(scratch / kIndexFolder, wheels, ""),
                       .labels = {labels.begin(), labels.end()}};
  for (const std::string& label : labels) WritePages(scratch / kIndexFolder, wheels, label);
  summary.folder = PublishVariant(scratch / kIndexFolder, Absolute(folder));
  return summary;
}

}  // namespace kiln::package
