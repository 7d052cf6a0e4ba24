#include "audit/repair/repair_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "audit/rules/rules.h"
#include "base/hash.h"

namespace kiln::audit {
namespace {

class RepairPlanner {
 public:
  RepairPlanner(const Subject& subject, Loader& loader, const RepairOptions& options)
      : subject_(subject), loader_(loader), options_(options) {}
  RepairPlan Run();

 private:
  // A file, and where it will be.
  struct Placed {
    const NativeFile* file = nullptr;
    std::string name;
    fs::path path;
  };
  // What a needed library will be called, and the folder that must be searched for it, if any.
  struct Link {
    std::string name;
    fs::path folder;
  };

  void PlanFile(const Placed& placed);
  Link PlanLink(const NativeFile& file, const std::string& needed);
  const NativeFile* FindMember(const std::string& needed) const;
  Link Bundle(const NativeFile& library);
  // Only a wheel has a known place beside Torch and NVIDIA's packages.
  fs::path Beside(const fs::path& relative) const {
    return subject_.wheel && !options_.strip_runpath ? subject_.root / relative : fs::path();
  }

  const Subject& subject_;
  Loader& loader_;
  const RepairOptions& options_;
  RepairPlan plan_;
  std::deque<Placed> queue_;
  std::map<std::string, const NativeFile*, std::less<>> found_;  // By any file so far.
  std::map<const NativeFile*, Link> bundled_;
};

std::string OriginEntry(const fs::path& file, const fs::path& folder) {
  const fs::path relative = folder.lexically_relative(file.parent_path());
  return relative == "." ? "$ORIGIN" : "$ORIGIN/" + relative.string();
}

RepairPlan RepairPlanner::Run() {
  for (const auto& file : subject_.files) {
    if (subject_.kind != Subject::Kind::kLibrary && IsWronglyBundled(*file)) {
      plan_.removals.insert(file->name);
      plan_.changes.push_back("removed " + file->name);
    } else if (!file->macho.empty()) {
      const MachOEdit edit = PlanMachOEdit(subject_, *file, plan_.changes);
      if (!edit.empty()) plan_.rewrites[file->name] = {file.get(), {}, edit};
    } else if (file->IsLinkedElf()) {
      queue_.push_back({file.get(), file->name, file->path});
      const LoadedImage image = loader_.Load(*file, Host::kNone);
      found_.insert(image.by_name.begin(), image.by_name.end());
    }
  }
  for (; !queue_.empty(); queue_.pop_front()) PlanFile(queue_.front());
  return plan_;
}

void RepairPlanner::PlanFile(const Placed& placed) {
  const NativeFile& file = *placed.file;
  const bool member = loader_.IsMember(&file);
  ElfEdit edit{.soname = member ? "" : placed.path.filename()};
  Strings search_path;
  std::set<fs::path> searched;
  for (const std::string& entry : member ? file.SearchPath() : Strings()) {
    const fs::path folder = file.FolderOfEntry(entry);
    const bool wanted =
        !options_.strip_runpath || IsWithin(folder, subject_.root / *fs::path(file.name).begin());
    if (!Contains(entry, "ORIGIN") || !wanted) continue;
    search_path.push_back(entry);
    searched.insert(folder);
  }
  for (const std::string_view needed : file.dynamic->needed) {
    const Link link = PlanLink(file, std::string(needed));
    if (link.name != needed) {
      edit.renames[std::string(needed)] = link.name;
      plan_.changes.push_back(
          fmt::format("{}: needs {} in place of {}", placed.name, link.name, needed));
    }
    if (!link.folder.empty() && searched.insert(link.folder).second) {
      search_path.push_back(OriginEntry(placed.path, link.folder));
    }
  }
  if (search_path != file.SearchPath()) {
    edit.search_path = search_path;
    plan_.changes.push_back(
        fmt::format("{}: search path {}", placed.name,
                    search_path.empty() ? "removed" : "set to " + Join(search_path, ":")));
  }
  edit.clear_executable_stack = file.AsksForExecutableStack();
  if (edit.clear_executable_stack) {
    plan_.changes.push_back(placed.name + ": no longer asks for an executable stack");
  }
  if (!edit.empty()) plan_.rewrites[placed.name] = {&file, edit};
}

const NativeFile* RepairPlanner::FindMember(const std::string& needed) const {
  const auto kept = [&](const NativeFile* file) {
    return loader_.IsMember(file) && !plan_.removals.contains(file->name);
  };
  if (found_.contains(needed) && kept(found_.at(needed))) return found_.at(needed);
  for (const auto& file : subject_.files) {
    if (kept(file.get()) && file->FileName() == fs::path(needed).filename()) return file.get();
  }
  return nullptr;
}

RepairPlanner::Link RepairPlanner::PlanLink(const NativeFile& file, const std::string& needed) {
  const std::string plain = fs::path(needed).filename();
  if (const NativeFile* member = FindMember(needed)) return {plain, member->path.parent_path()};
  const LibraryKind kind = KindOfLibrary(plain);
  if (kind == LibraryKind::kDriver) {
    // A bundled copy is named after the file, which carries the driver's whole version.
    return {OriginalLibraryName(plain) == plain ? plain : LibraryStem(plain) + ".so.1"};
  }
  if (kind == LibraryKind::kTorch) return {OriginalLibraryName(plain), Beside("torch/lib")};
  for (const fs::path& path : loader_.NvidiaLibraries()) {
    if (path.filename() != plain) continue;
    return {plain, Beside("nvidia" / path.parent_path().parent_path().filename() / "lib")};
  }
  const NativeFile* from_torch = loader_.Image(Host::kTorch).Find(plain);
  if (kind != LibraryKind::kSystem && from_torch != nullptr &&
      (kind == LibraryKind::kCuda || file.Needs(LibraryKind::kTorch))) {
    return {plain, IsWithin(from_torch->path, loader_.torch_root()) ? Beside("torch/lib") : ""};
  }
  const bool bundle = (kind == LibraryKind::kOther || kind == LibraryKind::kCuda) &&
                      found_.contains(needed) && std::ranges::count(options_.excluded, plain) == 0;
  return bundle ? Bundle(*found_.at(needed)) : Link{plain};
}

// The copy gets a name of its own, or the loader would take it for any other of the same name.
RepairPlanner::Link RepairPlanner::Bundle(const NativeFile& library) {
  if (bundled_.contains(&library)) return bundled_[&library];
  const std::string folder = subject_.wheel ? subject_.wheel->name().distribution + ".libs"
                             : subject_.kind == Subject::Kind::kLibrary
                                 ? LibraryStem(subject_.Name()) + ".libs"
                                 : ".libs";
  std::string name = OriginalLibraryName(library.FileName());
  name.insert(LibraryStem(name).size(),
              "-" + HashBytes(library.content.bytes()).Hex().substr(0, 8));
  queue_.push_back({&library, folder + "/" + name, subject_.root / folder / name});
  plan_.changes.push_back(fmt::format("bundled {} as {}/{}", library.name, folder, name));
  return bundled_[&library] = {name, subject_.root / folder};
}

}  // namespace

RepairPlan PlanRepair(const Subject& subject, Loader& loader, const RepairOptions& options) {
  return RepairPlanner(subject, loader, options).Run();
}

}  // namespace kiln::audit
