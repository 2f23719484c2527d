pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET libpq)

# The files of deploy/examples become string literals.
set(EXAMPLES "")
foreach(example prices partitions own-sql cache determinant)
  string(APPEND EXAMPLES "    {\n")
  set(stem ${PROJECT_SOURCE_DIR}/deploy/examples/${example})
  file(GLOB paths ${stem}.yaml ${stem}.sql)
  foreach(path ${paths})
    string(REGEX MATCH "(yaml|sql)$" part ${path})
    read_as_literal(${path} bytes)
    string(APPEND EXAMPLES "        .${part} = \"${bytes}\",\n")
  endforeach()
  string(APPEND EXAMPLES "    },\n")
endforeach()
configure_file(examples.c.in examples.c @ONLY)

add_library(server_dev STATIC child.c cluster.c dev.c ${CMAKE_CURRENT_BINARY_DIR}/examples.c)
target_link_libraries(server_dev PUBLIC server_config PRIVATE server_log PkgConfig::LIBPQ)
