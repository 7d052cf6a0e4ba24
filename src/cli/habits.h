#pragma once

#include <string>
#include <string_view>

namespace kiln::cli {

// What to do instead of a word that pip or uv would take after `command`, or "".
std::string HintForHabit(std::string_view command, const std::string& word);

}  // namespace kiln::cli
