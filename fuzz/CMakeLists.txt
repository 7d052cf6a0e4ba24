# Each NAME_fuzz.cpp is a libFuzzer program. It is linked with the layers whose headers it includes,
# and with the lowest ones, so that the rest need not be built with the sanitizers.
file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzz.cpp)
foreach(source IN LISTS fuzzers)
  cmake_path(GET source STEM name)
  file(STRINGS ${source} used REGEX "^#include \"[a-z]+/")
  list(TRANSFORM used REPLACE "^#include \"([a-z]+)/.*" "\\1")
  list(APPEND used prune toolchain engine store binary base)
  list(TRANSFORM used REPLACE "(.+)" "$<TARGET_FILE:kiln_\\1>")
  add_executable(${name} ${source})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${name} PRIVATE -Wl,--start-group ${used} -Wl,--end-group kiln_libraries)
endforeach()
