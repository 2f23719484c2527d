add_library(backend_cache STATIC caches.c)
target_link_libraries(backend_cache PRIVATE backend_feed backend_pg backend_redis server_config
                                            sodium)
