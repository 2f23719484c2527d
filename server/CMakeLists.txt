add_subdirectory(core)
add_subdirectory(engine)
add_subdirectory(backend/pg)
add_subdirectory(ops)
add_subdirectory(front/shm)
add_subdirectory(front/grpc)
add_subdirectory(config)
add_subdirectory(dev)
add_subdirectory(front/http)

add_executable(carpoold main.c)
target_link_libraries(carpoold PRIVATE server_config server_dev server_ops server_engine backend_pg
                      front_grpc front_http front_shm)
