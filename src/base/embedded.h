#pragma once

#include <map>
#include <string_view>

namespace kiln {

// Every file in a `data/` folder under src/, by its path from there: "toolchain/data/probe.py".
const std::map<std::string_view, std::string_view>& EmbeddedFiles();

inline std::string_view Embedded(std::string_view path) { return EmbeddedFiles().at(path); }

}  // namespace kiln
