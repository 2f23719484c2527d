add_library(server_tokens STATIC token_file.c tokens.c)
target_link_libraries(server_tokens PUBLIC server_engine PRIVATE server_config server_log)
