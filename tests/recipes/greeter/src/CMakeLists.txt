cmake_minimum_required(VERSION 3.16)
project(greeter C)
include(GNUInstallDirs)
include(FindPackageHandleStandardArgs)

# As a project does that goes on without an optional library.
find_package_handle_standard_args(CUPTI DEFAULT_MSG CUPTI_LIBRARY)

add_library(greeter SHARED greeter.c)
add_executable(greet main.c)
target_link_libraries(greet PRIVATE greeter)
install(TARGETS greet)
install(TARGETS greeter EXPORT greeter INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES greeter.h TYPE INCLUDE)
install(EXPORT greeter FILE greeter-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/greeter)
