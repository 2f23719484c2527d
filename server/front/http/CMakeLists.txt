pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.75)
pkg_check_modules(GNUTLS REQUIRED IMPORTED_TARGET gnutls>=3.6)

add_library(front_certificates STATIC ../certificates.c)
target_link_libraries(front_certificates PRIVATE server_config server_log PkgConfig::GNUTLS)

# The page's files become string literals.
find_file(DYGRAPHS_JS dygraph.min.js PATHS /usr/share/javascript/dygraphs REQUIRED
          DOC "The page's plotting library, from the package libjs-dygraphs")
file(GLOB page_paths CONFIGURE_DEPENDS page/*.css page/*.html page/*.js page/*.svg)
set(PAGE_FILES "")
foreach(path ${page_paths} ${DYGRAPHS_JS})
  cmake_path(GET path FILENAME name)
  string(REGEX MATCH "[a-z]+$" suffix ${name})
  read_as_literal(${path} bytes)
  string(APPEND PAGE_FILES "    PAGE_FILE(\"${name}\", ${suffix}, \"${bytes}\"),\n")
endforeach()
configure_file(page.c.in page.c @ONLY)

add_library(front_http STATIC connections.c door.c exchange.c guard.c head.c listener.c openapi.c
                              reply.c route.c tls.c ${CMAKE_CURRENT_BINARY_DIR}/page.c)
target_link_libraries(front_http PRIVATE front_certificates proto_json server_engine server_ops
                                         PkgConfig::GNUTLS PkgConfig::MICROHTTPD Threads::Threads)
