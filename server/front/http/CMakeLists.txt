pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.75)
pkg_check_modules(GNUTLS REQUIRED IMPORTED_TARGET gnutls>=3.6)
add_library(front_http STATIC connections.c door.c exchange.c guard.c head.c listener.c openapi.c
                              reply.c route.c tls.c)
target_link_libraries(front_http PRIVATE proto_json server_config server_engine server_ops
                                         PkgConfig::GNUTLS PkgConfig::MICROHTTPD Threads::Threads)
