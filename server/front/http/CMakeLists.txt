# Debian 12 has llhttp only as sources, whose strict mode is the default from version 9 on.
pkg_check_modules(LLHTTP QUIET IMPORTED_TARGET GLOBAL libllhttp>=9)
if(LLHTTP_FOUND)
  add_library(llhttp ALIAS PkgConfig::LLHTTP)
else()
  find_path(LLHTTP_SOURCES llhttp.c PATHS /usr/share/llhttp REQUIRED
            DOC "The HTTP parser, from the package node-llhttp")
  add_library(llhttp STATIC ${LLHTTP_SOURCES}/api.c ${LLHTTP_SOURCES}/http.c
                            ${LLHTTP_SOURCES}/llhttp.c)
  target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_SOURCES}/../include/llhttp)
  target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
  target_compile_options(llhttp PRIVATE -w)
endif()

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
configure_file(reply/page.c.in page.c @ONLY)

add_library(front_http STATIC
  connections.c door.c exchange.c output.c
  net/listener.c net/socket.c net/tls.c
  request/built_in.c request/draft.c request/guard.c request/head.c request/parser.c request/route.c
  reply/code.c reply/openapi.c reply/reply.c ${CMAKE_CURRENT_BINARY_DIR}/page.c)
target_link_libraries(front_http PUBLIC llhttp
                                 PRIVATE front proto_json server_ops shm PkgConfig::GNUTLS)
