add_library(transport_shm STATIC transport_shm.c)
target_link_libraries(transport_shm PRIVATE shm)
