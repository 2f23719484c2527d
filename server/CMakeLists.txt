add_subdirectory(ops)
