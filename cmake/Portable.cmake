# A build whose program needs only glibc 2.28, and which needs no compiler or library of this
# machine: scripts/dist/toolchain.py fetches them into the build folder. Included before project().
cmake_host_system_information(RESULT host_arch QUERY OS_PLATFORM)
set(KILN_ARCH ${host_arch} CACHE STRING "The processor to build for: x86_64 or aarch64")
set(KILN_CONDA_CHANNEL conda-forge CACHE STRING "conda-forge, or the address of a mirror")
set(Python_EXECUTABLE python3 CACHE STRING "A Python with py-rattler")

set(portable ${CMAKE_BINARY_DIR}/portable)
execute_process(
  COMMAND ${Python_EXECUTABLE} ${CMAKE_SOURCE_DIR}/scripts/dist/toolchain.py ${portable}
          --arch ${KILN_ARCH} --libraries ${KILN_PORTABLE} --channel ${KILN_CONDA_CHANNEL}
  RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "The compiler and the libraries could not be fetched. Set KILN_CONDA_CHANNEL "
    "to a mirror, or KILN_PORTABLE to OFF to build with this machine's. With pip, that is\n"
    "  pip install -C cmake.define.KILN_PORTABLE=OFF ...")
endif()

set(triplet ${KILN_ARCH}-conda-linux-gnu)
set(sysroot ${portable}/compiler/${triplet}/sysroot)
set(CMAKE_C_COMPILER ${portable}/compiler/bin/${triplet}-gcc)
set(CMAKE_CXX_COMPILER ${portable}/compiler/bin/${triplet}-g++)
set(CMAKE_FIND_ROOT_PATH ${portable}/libraries)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
# They would lead to this machine's libraries, or to its processor's instructions.
foreach(variable CFLAGS CXXFLAGS LDFLAGS)
  unset(ENV{${variable}})
endforeach()
if(NOT KILN_ARCH STREQUAL host_arch)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${KILN_ARCH})
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${KILN_ARCH} -L ${sysroot})
endif()
set(KILN_STANDALONE ON)
# Newer than the sysroot's headers, and alike on every processor. Its callers allow for ENOSYS.
add_compile_definitions(SYS_pidfd_open=434)
