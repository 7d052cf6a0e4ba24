#pragma once

#include <string>

#include "engine/engine.h"

namespace kiln::cli {

// One page with no script and nothing to fetch. Whatever a build said stays text in it.
std::string RenderReport(const engine::Timeline& timeline, const engine::Totals& totals,
                         double seconds);

}  // namespace kiln::cli
