#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/job.h"
#include "compile/text/head.h"

// Keeps preprocessed heads (head.h) in the store. Like a manifest's result, one is found by the
// command's options and holds for as long as all that its run read or looked for is unchanged.
//
// Table "head-1", which is not shared: the hex digests of the private blobs with the text, the
// definitions and the reads (reads.h), then the option that named the module, or "*" once the head
// is known not to use that name. Each has a line.
namespace kiln::compile {

struct SavedHead {
  std::string text;  // Mapped.
  std::string definitions;
  std::vector<Read> reads;  // Without the source itself.
};

class HeadCache {
 public:
  // `relative_names` is as for MapPreprocessed.
  HeadCache(Job& job, const HostTool& tool, const Arguments& options, const std::string& language,
            bool relative_names, const SourceParts& parts);

  std::optional<SavedHead> Find() const;
  // With what the job has read so far, which must include this run's reads.
  void Save(std::string_view text, std::string_view definitions) const;

 private:
  bool NamesModule(const std::vector<Read>& reads) const;

  Job& job_;
  Digest key_;
  std::string module_option_;
};

}  // namespace kiln::compile
