# Rings of bytes between two processes. Needs only libc.
add_library(shm STATIC channel.c handshake.c ring.c segment.c socket_path.c spin.c)
target_link_libraries(shm PUBLIC proto_record)
