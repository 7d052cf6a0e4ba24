#pragma once

#include <atomic>
#include <cstdint>

// The file through which observed processes report. All of them map it, so a report costs no system
// call and outlives a crash. It is a Header and then records, each at a multiple of 8.
namespace kiln::engine::observer_log {

inline constexpr char kFileName[] = "log";  // Beside the preloaded library.
inline constexpr std::uint64_t kCapacity = std::uint64_t{256} << 20;

struct Header {
  std::atomic<std::uint64_t> end;        // Of the records.
  std::atomic<std::uint64_t> allocated;  // Up to here a full disk cannot fault a writer.
  std::atomic<std::uint32_t> has_gaps;
  std::uint32_t wants_variables;
};

enum Event : std::uint32_t {
  kUnfinished,  // Its writer was killed.
  kRead,
  kExamined,
  kListed,
  kMissing,
  kWritten,
  kExecuting,   // A process is about to start this program.
  kNotStarted,  // That failed.
  kStarted,     // The program has loaded the library.
  kVariable,
  kLocalTime,
  kUnobservable,  // A call that reads files where the library cannot see.
};

// Followed by two strings, each with its NUL: the folder that a relative name is in, and the name.
struct Record {
  std::uint32_t size;
  std::atomic<Event> event;
  std::uint64_t inode;  // Of a file that was opened.
};

}  // namespace kiln::engine::observer_log
