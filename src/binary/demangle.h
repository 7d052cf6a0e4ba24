#pragma once

#include <string>
#include <string_view>

namespace kiln::binary {

// "_ZN3c104cuda9SetDeviceEa" gives "c10::cuda::SetDevice(signed char)". Anything that is not a
// mangled C++ name comes back unchanged.
std::string Demangle(std::string_view symbol);

// The qualified name in a demangled symbol, without return type, parameters, template arguments or
// ABI tags: "void at::f<int>(long) const" gives "at::f". For "vtable for a::B" it is "a::B".
std::string QualifiedName(std::string_view demangled);

}  // namespace kiln::binary
