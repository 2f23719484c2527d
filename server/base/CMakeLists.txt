add_library(server_base STATIC arena.c hash_table.c loopback.c memory.c)
target_link_libraries(server_base PUBLIC proto_record)
