pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.75)
add_library(front_http STATIC connections.c door.c exchange.c guard.c head.c listener.c openapi.c
                              reply.c route.c)
target_link_libraries(front_http PRIVATE proto_json server_engine server_ops PkgConfig::MICROHTTPD
                                         Threads::Threads)
