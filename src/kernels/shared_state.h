#pragma once

#include <string>
#include <string_view>

// Each module has its own copy of every device variable and function. So kernels may be compiled
// apart only if none of them can tell: they use no variable that may change, and no address of a
// function, which one could hand to another through memory. The PTX shows what kernels use. It does
// not show which variables are constant, so that is read from the source.
//
// Both functions return the reason, to follow "since", or "".
namespace kiln::kernels {

// Whether the code in `ptx`, which was compiled from `device_text`, must be in one module with the
// other kernels of its source.
std::string WhyKernelsShareState(std::string_view ptx, std::string_view device_text);

// Whether host code may read or write one of the variables in `ptx`, which kernels that are
// compiled later would not see.
std::string WhyHostSharesState(std::string_view ptx, std::string_view host_text);

}  // namespace kiln::kernels
