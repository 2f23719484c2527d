add_library(server_log STATIC line.c log.c worker.c)
target_link_libraries(server_log PUBLIC proto_record Threads::Threads PRIVATE unistring)
