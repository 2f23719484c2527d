add_library(server_base STATIC arena.c loopback.c memory.c)
target_link_libraries(server_base PUBLIC proto_record)
