add_library(server_jobs STATIC calls.c inputs.c jobs.c plugin_work.c run.c run_state.c runner.c
                               sql_work.c ticket_batcher.c tickets.c)
embed_sql(server_jobs job_functions jobs.sql)
target_link_libraries(server_jobs PUBLIC backend_pg
                                  PRIVATE backend_plugin proto_json server_config sodium)
