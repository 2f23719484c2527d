add_subdirectory(ops)
add_subdirectory(front/shm)
