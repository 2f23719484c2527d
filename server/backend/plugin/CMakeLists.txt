add_library(backend_plugin STATIC library.c plugins.c task.c)
target_link_libraries(backend_plugin PUBLIC server_engine PRIVATE server_config yajl ${CMAKE_DL_LIBS})

pkg_check_modules(LAPACKE REQUIRED IMPORTED_TARGET lapacke)
add_library(determinant MODULE examples/determinant.c)
target_include_directories(determinant PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(determinant PRIVATE PkgConfig::LAPACKE m)
set_target_properties(determinant PROPERTIES PREFIX ""
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/carpool)
