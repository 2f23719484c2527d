pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET GLOBAL libpq)

# The migrations become string literals.
set(MIGRATIONS "")
foreach(version 1 2 3)
  set(path ${CMAKE_CURRENT_SOURCE_DIR}/migration_${version}.sql)
  read_as_literal(${path} bytes)
  string(APPEND MIGRATIONS "    \"${bytes}\",\n")
endforeach()
configure_file(migrations.c.in migrations.c @ONLY)

read_as_literal(${CMAKE_CURRENT_SOURCE_DIR}/reach.sql REACH_QUERY)
configure_file(reach_sql.c.in reach_sql.c @ONLY)

add_library(backend_pg STATIC ${CMAKE_CURRENT_BINARY_DIR}/migrations.c
  catalog_type.c sql_value.c times.c
  ${CMAKE_CURRENT_BINARY_DIR}/reach_sql.c reach.c run_stepwise.c stepwise.c table_write.c turn.c
  catalog.c catalog_key.c catalog_own_sql.c catalog_table.c connection.c errors.c job_sql.c
  imports.c job_store.c job_trips.c ledger.c libpq_connect.c
  own_schema.c params.c pool.c postgres.c recovery.c rows.c
  run_own_sql.c run_read.c run_write.c sequences.c
  server_choice.c session.c source.c sql.c sql_table.c trip.c)
target_link_libraries(backend_pg PUBLIC server_engine
                                 PRIVATE proto_json server_config PkgConfig::LIBPQ)
