add_library(server_jobs STATIC desk.c fate.c jobs.c run.c runner.c)
target_link_libraries(server_jobs PUBLIC backend_pg PRIVATE backend_plugin server_config sodium)
