pkg_check_modules(REDIS_LIBRARIES REQUIRED IMPORTED_TARGET hiredis libcurl libsodium libxxhash)

add_library(backend_redis STATIC address.c link.c redis.c)
target_link_libraries(backend_redis PUBLIC server_engine PRIVATE PkgConfig::REDIS_LIBRARIES)
