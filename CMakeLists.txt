cmake_minimum_required(VERSION 3.22)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)
set(KILN_PORTABLE OFF CACHE STRING "Fetch a compiler, and libraries from debian or conda")
if(KILN_PORTABLE)
  include(cmake/Portable.cmake)
endif()
project(torchkiln VERSION ${version} LANGUAGES CXX)

option(KILN_TESTS "Build the unit tests" ON)
option(KILN_STANDALONE "Link no shared library but glibc, as for the wheel" OFF)
option(KILN_FUZZ "Build the fuzzers; fuzz/run.py sets the compiler and its flags" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# In a unity build GCC takes each source for a header.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
include_directories(src)
include(cmake/Libraries.cmake)

# Loaded into other people's programs, so it is built alike in every kind of build.
add_library(torchkiln_observe MODULE src/engine/preload/observe.cpp)
target_compile_options(torchkiln_observe PRIVATE -O2 -g0 -fvisibility=hidden -fno-exceptions
                       -fno-sanitize=all)
target_link_options(torchkiln_observe PRIVATE -s -fno-sanitize=all LINKER:--as-needed,-Bsymbolic)
target_link_libraries(torchkiln_observe PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(torchkiln_observe PROPERTIES CXX_COMPILER_LAUNCHER "")

# Scripts, templates and tables travel inside the program: see src/base/embedded.h.
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/*)
list(FILTER embedded INCLUDE REGEX "/data/|^runtime/")
list(FILTER embedded EXCLUDE REGEX "__pycache__")
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/src/ OUTPUT_VARIABLE embedded_paths)
list(APPEND embedded $<TARGET_FILE:torchkiln_observe>)
list(JOIN embedded "|" embedded)
add_custom_command(
  OUTPUT embedded_files.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src "-DFILES=${embedded}"
          -DOUTPUT=embedded_files.cpp -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${embedded_paths} torchkiln_observe cmake/Embed.cmake
  VERBATIM)

# For keys: see src/base/version.h.
file(GLOB_RECURSE program_sources CONFIGURE_DEPENDS src/*.cpp src/*.h)
add_custom_command(
  OUTPUT source_digest.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src -DOUTPUT=source_digest.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/SourceDigest.cmake
  DEPENDS ${program_sources} ${embedded_paths} cmake/SourceDigest.cmake
  VERBATIM)

# From the bottom up. A layer may include only those before it; tests/layout_test.cpp holds the
# code to that.
set(layers base binary store engine toolchain prune kernels compile shim package audit nix source
           project cli)

# With CMAKE_UNITY_BUILD each folder is one translation unit, so its file-local names must differ.
function(kiln_group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()

set(below kiln_libraries)
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${layer}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/.*/data/|/src/engine/preload/|/src/cli/main.cpp$")
  if(sources)
    add_library(kiln_${layer} STATIC ${sources})
    target_link_libraries(kiln_${layer} PUBLIC ${below})
    kiln_group_by_folder(kiln_${layer} ${sources})
    # The other layers mostly wait for programs, and compile much sooner at -O1.
    if(layer MATCHES "^(base|binary|store|prune)$")
      target_compile_options(kiln_${layer} PRIVATE $<$<CONFIG:Release>:-O2>)
    endif()
    set(below kiln_${layer})
  endif()
endforeach()
target_sources(kiln_base PRIVATE embedded_files.cpp source_digest.cpp)
set_source_files_properties(embedded_files.cpp source_digest.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(src/base/version.cpp PROPERTIES
  COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")

add_executable(torchkiln src/cli/main.cpp)
target_link_libraries(torchkiln PRIVATE ${below})
include(GNUInstallDirs)
if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
  set(CMAKE_INSTALL_DATADIR ${SKBUILD_DATA_DIR}/share)
endif()
install(TARGETS torchkiln DESTINATION ${CMAKE_INSTALL_BINDIR})
install(FILES src/cli/data/completion.bash RENAME torchkiln
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
if(KILN_PORTABLE)
  install(DIRECTORY ${portable}/licenses/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/torchkiln/libraries
          PATTERN googletest EXCLUDE)
endif()

if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(campaign)
  add_executable(replay_trace bench/replay.cpp)
  target_link_libraries(replay_trace PRIVATE kiln_engine)
endif()
if(KILN_FUZZ)
  add_subdirectory(fuzz)
endif()
