pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.75)
pkg_check_modules(GNUTLS REQUIRED IMPORTED_TARGET gnutls>=3.6)

add_library(front_certificates STATIC ../certificates.c)
target_link_libraries(front_certificates PRIVATE server_config server_log PkgConfig::GNUTLS)

add_library(front_http STATIC connections.c door.c exchange.c guard.c head.c listener.c openapi.c
                              reply.c route.c tls.c)
target_link_libraries(front_http PRIVATE front_certificates proto_json server_engine server_ops
                                         PkgConfig::GNUTLS PkgConfig::MICROHTTPD Threads::Threads)
