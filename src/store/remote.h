#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/files.h"
#include "store/backend.h"
#include "store/entry.h"

namespace kiln::store {

// A remote cache made harmless: whatever its backend does, callers get verified entries or misses,
// after a bounded delay and at most one warning. Transfers run on threads of its own, so even a
// call that never returns, as on a dead NFS mount, can be left behind.
class Remote {
 public:
  struct Patience {
    double record_seconds = 8;  // For one download.
    double blob_seconds = 60;
    double lateness_seconds = 10;      // In all, for downloads that were slower than is reasonable.
    double exit_seconds = 60;          // For uploads that are left at the end.
    double busy_download_seconds = 3;  // For one transfer that the server keeps putting off.
    double busy_upload_seconds = 15;
  };

  // Uploads are read from the store at `root`.
  Remote(std::shared_ptr<Backend> backend, fs::path root, bool read_only);
  Remote(std::shared_ptr<Backend> backend, fs::path root, bool read_only, Patience patience);
  ~Remote();

  struct Fetched {
    std::string file;
    std::string content;
  };
  std::optional<Fetched> Fetch(const EntryName& name);

  // Both upload in the background, a record after the blobs that came before it. Send is for a new
  // entry, and takes `file` if the store could not. Offer is for one that may be there already.
  void Send(const EntryName& name, std::string file);
  void Offer(const EntryName& name);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace kiln::store
