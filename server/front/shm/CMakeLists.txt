add_library(front_shm STATIC backlog.c connection.c door.c listener.c)
target_link_libraries(front_shm PRIVATE front shm)
