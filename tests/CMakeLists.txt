# One GoogleTest program per layer, from tests/<layer>/*_test.cpp. The end-to-end tests in e2e/
# run under pytest.
if(KILN_PORTABLE)
  # Debian's build of it needs a newer glibc.
  add_subdirectory(${portable}/libraries/src/googletest googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()

function(kiln_add_test name library)
  add_executable(${name} ${ARGN})
  kiln_group_by_folder(${name} ${ARGN})
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PRIVATE ${library} GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O0) # They take longer to optimise than to run.
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
  if(DEFINED ENV{TORCHKILN_TEST_NO_SKIPS})
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
  endif()
endfunction()

kiln_add_test(layout_test kiln_base ${CMAKE_CURRENT_SOURCE_DIR}/layout_test.cpp)
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*_test.cpp)
  if(sources)
    kiln_add_test(${layer}_test kiln_${layer} ${sources})
  endif()
endforeach()
