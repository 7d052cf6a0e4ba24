# The interface target kiln_libraries. Libraries are linked statically where the licence and the
# system allow it: the program also starts once per intercepted compile, so loading must be quick,
# and it has to run on machines that have none of them.
find_package(Threads REQUIRED)
add_library(kiln_libraries INTERFACE)

function(kiln_use_library name package)
  cmake_parse_arguments(arg "SHARED" "" "" ${ARGN})
  if(arg_SHARED)
    find_library(KILN_LIB_${name} NAMES ${name})
  else()
    find_library(KILN_LIB_${name} NAMES lib${name}.a ${name})
  endif()
  if(NOT KILN_LIB_${name})
    message(FATAL_ERROR "lib${name} was not found. Install ${package}, or run `make build`.")
  endif()
  target_link_libraries(kiln_libraries INTERFACE ${KILN_LIB_${name}})
endfunction()

kiln_use_library(fmt libfmt-dev)
kiln_use_library(archive libarchive-dev)
kiln_use_library(nettle nettle-dev)
kiln_use_library(acl libacl1-dev)
kiln_use_library(bz2 libbz2-dev)
kiln_use_library(lzma liblzma-dev)
kiln_use_library(lz4 liblz4-dev)
kiln_use_library(zstd libzstd-dev)
kiln_use_library(elf libelf-dev SHARED) # LGPL
kiln_use_library(z zlib1g-dev)
target_link_libraries(kiln_libraries INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(kiln_libraries INTERFACE LINKER:--as-needed)
