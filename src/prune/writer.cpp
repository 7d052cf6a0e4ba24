#include "prune/writer.h"

#include <algorithm>

#include "base/text.h"

namespace kiln::prune {
namespace {

constexpr int kMaxBlankLines = 8;
constexpr std::string_view kSystemHeader = " 3";

// Pragmas of one family share a stack.
std::string_view FamilyOf(std::string_view pragma) {
  for (const std::string_view family : {"GCC diagnostic", "clang diagnostic", "GCC visibility"}) {
    if (Contains(pragma, family)) return family;
  }
  return Contains(pragma, "nv_diag") ? "nv_diag" : "GCC options";
}

bool Pushes(std::string_view pragma) { return Contains(pragma, " push"); }
bool Pops(std::string_view pragma) {
  return Trim(pragma).ends_with(" pop") || Contains(pragma, " pop_options");
}

}  // namespace

Writer::Writer(const Tokens& tokens, std::string_view preamble) : tokens_(tokens), input_(1) {
  // Compilers name the translation unit after the first line.
  const std::optional<LineMarker> first =
      LineMarker::Parse(tokens.text.substr(0, tokens.text.find('\n')));
  input_[0].file = first ? first->file : "<stdin>";
  output_ = input_;
  Mark(output_[0], input_[0], false, false);
  if (preamble.empty()) return;
  Mark(output_[0], {0, "<built-in>", kSystemHeader}, false, false);
  Insert(preamble);
}

void Writer::Copy(std::size_t end, bool quietly) {
  quietly_ = quietly;
  Advance(end, true);
}

void Writer::Skip(std::size_t end) { Advance(end, false); }

void Writer::Insert(std::string_view text) {
  text_ += text;
  column_ += text.size();
}

std::string Writer::Finish() {
  Copy(tokens_.text.size());
  FlushPragmas();
  input_.resize(1);
  MoveTo(0);
  EndLine();
  return std::move(text_);
}

void Writer::Advance(std::size_t end, bool copy) {
  const std::vector<Directive>& directives = tokens_.directives;
  for (; next_directive_ < directives.size() && directives[next_directive_].begin < end;
       ++next_directive_) {
    const Directive& directive = directives[next_directive_];
    TakeText(directive.begin, copy);
    const std::string_view line =
        tokens_.text.substr(directive.begin, directive.end - directive.begin);
    at_ = directive.end;
    if (const std::optional<LineMarker> marker = LineMarker::Parse(line)) {
      TakeMarker(*marker);
    } else if (const PragmaScope scope = ScopeOfDirective(line); scope == PragmaScope::kStacked) {
      HoldPragma(line);
    } else if (copy || scope == PragmaScope::kFile) {
      FlushPragmas();
      EndLine();
      MoveTo(0);
      Insert(line);
      EndLine();
    }
  }
  TakeText(end, copy);
}

void Writer::TakeText(std::size_t end, bool copy) {
  if (end <= at_) return;
  const std::string_view whole = tokens_.text.substr(at_, end - at_);
  const std::string_view code = copy ? Trim(whole) : std::string_view();
  const int line_after = input_.back().line + static_cast<int>(std::ranges::count(whole, '\n'));
  if (!code.empty()) {
    const std::size_t start = code.data() - tokens_.text.data();
    input_.back().line += static_cast<int>(std::count(whole.data(), code.data(), '\n'));
    FlushPragmas();
    MoveTo(start - (tokens_.text.rfind('\n', start) + 1));
    text_ += code;
    const std::size_t last_newline = code.rfind('\n');
    column_ = last_newline == std::string_view::npos ? column_ + code.size()
                                                     : code.size() - last_newline - 1;
    output_.back().line += static_cast<int>(std::ranges::count(code, '\n'));
  }
  input_.back().line = line_after;
  at_ = end;
}

void Writer::TakeMarker(const LineMarker& marker) {
  if (marker.enters) input_.push_back({++serials_});
  if (marker.returns && input_.size() > 1) input_.pop_back();
  // The marker's own newline is yet to be counted.
  input_.back() = {input_.back().serial, marker.file, marker.flags, marker.line - 1};
}

// A push and its pop, with no code between them, cancel out along with all that they enclose.
void Writer::HoldPragma(std::string_view pragma) {
  const std::string_view family = FamilyOf(pragma);
  const auto is_kin = [&](std::string_view other) { return FamilyOf(other) == family; };
  if (Pops(pragma)) {
    const auto push = std::find_if(
        held_pragmas_.rbegin(), held_pragmas_.rend(),
        [&](std::string_view other) { return is_kin(other) && (Pushes(other) || Pops(other)); });
    if (push != held_pragmas_.rend() && Pushes(*push)) {
      held_pragmas_.erase(std::remove_if(push.base() - 1, held_pragmas_.end(), is_kin),
                          held_pragmas_.end());
      return;
    }
  }
  held_pragmas_.push_back(pragma);
}

void Writer::FlushPragmas() {
  if (held_pragmas_.empty()) return;
  Frame quiet = output_.back();
  quiet.flags = kSystemHeader;
  Mark(output_.back(), quiet, false, false);
  for (const std::string_view pragma : held_pragmas_) {
    Insert(pragma);
    EndLine();
  }
  held_pragmas_.clear();
}

// Brings the output to the input's file and line.
void Writer::MoveTo(std::size_t column) {
  while (output_.size() > input_.size() ||
         output_.back().serial != input_[output_.size() - 1].serial) {
    output_.pop_back();
    Mark(output_.back(), output_.back(), false, true);
  }
  while (output_.size() < input_.size()) {
    Mark(output_.back(), input_[output_.size() - 1], false, false);
    Frame entered = input_[output_.size()];
    entered.line = 1;
    Mark(output_.emplace_back(), entered, true, false);
  }
  Frame wanted = input_.back();
  if (quietly_ && wanted.flags.empty()) wanted.flags = kSystemHeader;
  Frame& frame = output_.back();
  const int gap = wanted.line - frame.line;
  if (frame.file != wanted.file || frame.flags != wanted.flags || gap < 0 || gap > kMaxBlankLines ||
      (gap == 0 && column < column_)) {
    Mark(frame, wanted, false, false);
  } else if (gap > 0) {
    text_.append(gap, '\n');
    frame.line = wanted.line;
    column_ = 0;
  }
  text_.append(column - column_, ' ');
  column_ = column;
}

void Writer::Mark(Frame& frame, const Frame& wanted, bool enters, bool returns) {
  if (column_ != 0) text_ += '\n';
  column_ = 0;
  frame = wanted;
  frame.line = std::max(frame.line, 0);
  LineMarker{frame.line, frame.file, enters, returns, frame.flags}.AppendTo(text_);
}

void Writer::EndLine() {
  if (column_ == 0) return;
  text_ += '\n';
  column_ = 0;
  ++output_.back().line;
}

}  // namespace kiln::prune
