#pragma once

#include <string>
#include <string_view>

// Everything on stderr goes through here, so that messages from many threads and the live status
// line never garble each other.
namespace kiln::log {

void SetVerbose(bool verbose);
bool IsVerbose();
void SetQuiet(bool quiet);  // Silences Info, Note and the status line.
bool IsTerminal();
bool UsesColor();  // A terminal, and NO_COLOR is not set.

void Info(std::string_view line);
void Detail(std::string_view line);  // Only under -v.
void Note(std::string_view message);
void Warn(std::string_view message, std::string_view hint = "");
void Fail(std::string_view message, std::string_view hint = "");
void Raw(std::string_view text);  // Another program's output, unchanged.

// The line that stays at the bottom of a terminal; "" removes it. Does nothing elsewhere.
void SetStatus(std::string line);
// From now on another program writes to the terminal too. The status line, while there is one,
// gets the bottom row to itself, and all else scrolls above it.
void ShareTerminal();

}  // namespace kiln::log
