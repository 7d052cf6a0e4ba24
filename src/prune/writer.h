#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "prune/lexer.h"
#include "prune/line_marker.h"

namespace kiln::prune {

// Copies chosen stretches of a preprocessed text, in order, with just the line markers that keep
// each token at its file, line and column, under the same chain of includes. A header of which
// nothing is copied leaves no trace.
class Writer {
 public:
  // `preamble` is a line of code to put before everything else.
  Writer(const Tokens& tokens, std::string_view preamble);

  // Both go on from where the last call ended. Skip leaves out all but the pragmas that outlast
  // what is skipped. `quietly` marks the text as a system header's, about which nobody is warned.
  void Copy(std::size_t end, bool quietly = false);
  void Skip(std::size_t end);
  void Insert(std::string_view text);  // Without newlines.
  std::string Finish();

 private:
  // A file that is being read.
  struct Frame {
    int serial = 0;  // Tells one inclusion from another.
    std::string_view file;
    std::string_view flags;
    int line = 1;
  };

  void Advance(std::size_t end, bool copy);
  void TakeText(std::size_t end, bool copy);
  void TakeMarker(const LineMarker& marker);
  void HoldPragma(std::string_view pragma);
  void FlushPragmas();
  void MoveTo(std::size_t column);
  void Mark(Frame& frame, const Frame& wanted, bool enters, bool returns);
  void EndLine();

  const Tokens& tokens_;
  std::size_t at_ = 0;
  std::size_t next_directive_ = 0;
  bool quietly_ = false;
  int serials_ = 0;
  std::vector<Frame> input_;
  std::vector<Frame> output_;
  std::size_t column_ = 0;
  std::vector<std::string_view> held_pragmas_;
  std::string text_;
};

}  // namespace kiln::prune
