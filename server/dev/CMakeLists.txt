pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET libpq)

# The files of deploy/examples become string literals, and editing one configures again.
set(EXAMPLES "")
foreach(example prices partitions own-sql)
  string(APPEND EXAMPLES "    {\n")
  foreach(part yaml sql)
    set(path ${PROJECT_SOURCE_DIR}/deploy/examples/${example}.${part})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(APPEND EXAMPLES "        .${part} = \"${bytes}\",\n")
  endforeach()
  string(APPEND EXAMPLES "    },\n")
endforeach()
configure_file(examples.c.in examples.c @ONLY)

add_library(server_dev STATIC child.c cluster.c dev.c ${CMAKE_CURRENT_BINARY_DIR}/examples.c)
target_link_libraries(server_dev PUBLIC server_config PRIVATE server_log PkgConfig::LIBPQ)
