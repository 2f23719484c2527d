# Rings of bytes between two processes. Needs only libc.
add_library(shm STATIC socket_path.c spin.c)
