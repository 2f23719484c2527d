pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

# add_check_suite(NAME SOURCES ... LIBRARIES ...): the sources define test_suite().
function(add_check_suite name)
  cmake_parse_arguments(SUITE "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(test_${name} ${PROJECT_SOURCE_DIR}/tests/unit/main.c ${SUITE_SOURCES})
  target_link_libraries(test_${name} PRIVATE ${SUITE_LIBRARIES} PkgConfig::CHECK)
  set_target_properties(test_${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

add_subdirectory(unit)
add_subdirectory(sim)
add_subdirectory(e2e)
add_subdirectory(bench)
add_subdirectory(fuzz)
