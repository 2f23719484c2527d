add_subdirectory(ops)
add_subdirectory(front/shm)
add_subdirectory(front/grpc)
