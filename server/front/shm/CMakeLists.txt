pkg_check_modules(LIBEVENT REQUIRED IMPORTED_TARGET libevent_core)

add_library(front_shm STATIC backlog.c connection.c door.c listener.c)
target_link_libraries(front_shm PRIVATE shm server_engine server_core server_log
                      PkgConfig::LIBEVENT)
