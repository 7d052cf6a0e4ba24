#include "compile/text/saved_head.h"

#include <algorithm>
#include <cstring>

#include "compile/cache/command_key.h"

namespace kiln::compile {
namespace {

constexpr store::Table kHeads{"head-1"};
constexpr std::string_view kAnyModule = "*";
// Torch gives every module its name in this macro, which its own headers do not use.
constexpr std::string_view kModuleMacro = "TORCH_EXTENSION_NAME";

bool MentionsModule(std::string_view text) {
  return memmem(text.data(), text.size(), kModuleMacro.data(), kModuleMacro.size()) != nullptr;
}

}  // namespace

HeadCache::HeadCache(Job& job, const HostTool& tool, const Arguments& options,
                     const std::string& language, bool relative_names, const SourceParts& parts)
    : job_(job) {
  Arguments keyed = options;
  const auto mentions = [](const Argument& option) {
    return MentionsModule(option.name + option.value);
  };
  const auto only = std::ranges::find_if(keyed, mentions);
  if (std::ranges::count_if(keyed, mentions) == 1 && only->name == "-D" &&
      only->value.starts_with(std::string(kModuleMacro) + "=") && !MentionsModule(parts.head)) {
    module_option_ = HashBytes(only->value).Hex();
    only->value = kModuleMacro;
  }
  key_ = Hasher()
             .Add(PreprocessKey(job, tool.driver, keyed))
             .Add(language)
             .Add(relative_names ? "relative" : "")
             .Add(module_option_.empty() ? "" : kModuleMacro)
             .Add(parts.head)
             .Finish();
}

std::optional<SavedHead> HeadCache::Find() const {
  store::Store& store = job_.services.engine.store();
  Strings fields = Split(store.GetRecord(kHeads, key_).value_or(""), '\n');
  if (fields.size() != 4) return std::nullopt;
  const auto load = [&](const std::string& hex) {
    const std::optional<Digest> digest = Digest::FromHex(hex);
    return digest ? store.GetPrivateBlob(*digest) : std::nullopt;
  };
  const std::optional<std::string> listed = load(fields[2]);
  std::optional<std::vector<Read>> reads = listed ? ParseReads(*listed) : std::nullopt;
  if (!reads) return std::nullopt;
  // The files are searched first, so that a change in between is seen.
  const bool is_for_another = fields[3] != module_option_ && fields[3] != kAnyModule;
  if (is_for_another && NamesModule(*reads)) return std::nullopt;
  const auto has_changed = [&](const Read& read) {
    return read.Change(job_.files, job_.map).has_value();
  };
  if (std::ranges::any_of(*reads, has_changed)) return std::nullopt;
  if (is_for_another) {
    fields[3] = kAnyModule;
    store.PutRecord(kHeads, key_, Join(fields, "\n"));
  }
  std::optional<std::string> text = load(fields[0]);
  std::optional<std::string> definitions = load(fields[1]);
  if (!text || !definitions || definitions->empty()) return std::nullopt;
  return SavedHead{std::move(*text), std::move(*definitions), std::move(*reads)};
}

void HeadCache::Save(std::string_view text, std::string_view definitions) const {
  std::vector<Read> reads;
  job_.Record([&](ReadRecorder& recorder) {
    if (recorder.unreliable().empty()) reads = recorder.reads();
  });
  if (reads.empty()) return;
  const std::string& source = job_.invocation.source;
  std::erase_if(reads, [&, mapped = job_.map.Map(source)](const Read& read) {
    return read.path == mapped || read.path == source;
  });
  store::Store& store = job_.services.engine.store();
  store.PutRecord(kHeads, key_,
                  Join({store.PutPrivateBlob(text).Hex(), store.PutPrivateBlob(definitions).Hex(),
                        store.PutPrivateBlob(FormatReads(reads)).Hex(), module_option_},
                       "\n"));
}

bool HeadCache::NamesModule(const std::vector<Read>& reads) const {
  return std::ranges::any_of(reads, [&](const Read& read) {
    if (read.kind != Read::kUserFile && read.kind != Read::kSystemFile) return false;
    const std::optional<std::string> text =
        TryReadFile(job_.files.Locate(job_.map.Unmap(read.path)));
    return !text || MentionsModule(*text);
  });
}

}  // namespace kiln::compile
