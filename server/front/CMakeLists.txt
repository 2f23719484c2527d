pkg_check_modules(GNUTLS REQUIRED IMPORTED_TARGET gnutls>=3.6)

# What the doors have in common.
add_library(front STATIC certificates.c local_users.c session.c)
target_link_libraries(front PUBLIC server_engine PRIVATE server_config PkgConfig::GNUTLS)

add_subdirectory(grpc)
add_subdirectory(http)
add_subdirectory(shm)
