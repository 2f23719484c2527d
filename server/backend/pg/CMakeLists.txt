pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET GLOBAL libpq)

add_library(backend_pg STATIC
  catalog.c catalog_own_sql.c catalog_table.c connection.c errors.c params.c pool.c postgres.c
  recovery.c rows.c run_own_sql.c run_read.c run_write.c session.c source.c sql.c sql_table.c
  trip.c)
target_link_libraries(backend_pg PUBLIC server_engine PRIVATE server_config PkgConfig::LIBPQ)
