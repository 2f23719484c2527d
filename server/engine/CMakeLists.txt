pkg_check_modules(ENGINE_EVENTS REQUIRED IMPORTED_TARGET GLOBAL libevent_core)

add_library(server_engine STATIC engine.c handover.c offload.c)
target_link_libraries(server_engine PUBLIC server_core server_log PkgConfig::ENGINE_EVENTS
                                           Threads::Threads
                                    PRIVATE shm)
