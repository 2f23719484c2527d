add_subdirectory(core)
add_subdirectory(engine)
add_subdirectory(backend/pg)
add_subdirectory(backend/plugin)
add_subdirectory(jobs)
add_subdirectory(ops)
add_subdirectory(backend/feed)
add_subdirectory(backend/redis)
add_subdirectory(backend/cache)
add_subdirectory(front/shm)
add_subdirectory(front/grpc)
add_subdirectory(config)
add_subdirectory(dev)
add_subdirectory(tokens)
add_subdirectory(front/http)

add_executable(carpoold main.c)
target_link_libraries(carpoold PRIVATE server_config server_dev server_ops server_engine
                      server_jobs server_tokens backend_cache backend_pg backend_plugin
                      front_grpc front_http front_shm)
add_dependencies(carpoold determinant)

# proto/grpc_link.c has a function of the same name.
target_compile_definitions(backend_redis PRIVATE link_start=redis_link_start)
