pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET GLOBAL libpq)

# The migrations become string literals.
set(MIGRATIONS "")
foreach(version 1 2 3)
  set(path ${CMAKE_CURRENT_SOURCE_DIR}/own_schema/migration_${version}.sql)
  read_as_literal(${path} bytes)
  string(APPEND MIGRATIONS "    \"${bytes}\",\n")
endforeach()
configure_file(own_schema/migrations.c.in migrations.c @ONLY)

read_as_literal(${CMAKE_CURRENT_SOURCE_DIR}/catalog/reach.sql REACH_QUERY)
configure_file(catalog/reach_sql.c.in reach_sql.c @ONLY)

add_library(backend_pg STATIC ${CMAKE_CURRENT_BINARY_DIR}/migrations.c
  catalog/catalog_type.c sql/sql_value.c sql/times.c
  ${CMAKE_CURRENT_BINARY_DIR}/reach_sql.c catalog/reach.c table/run_stepwise.c trip/stepwise.c table/table_write.c trip/turn.c
  catalog/catalog.c catalog/catalog_key.c catalog/catalog_own_sql.c catalog/catalog_table.c connection/connection.c connection/errors.c job_sql.c
  imports.c job_store.c job_trips.c trip/numbering.c connection/libpq_connect.c
  own_schema/own_schema.c sql/params.c connection/pool.c postgres.c trip/recovery.c sql/rows.c
  own_sql/run_own_sql.c table/run_read.c table/run_write.c sequences.c
  connection/server_choice.c connection/session.c sql/source.c sql/sql.c sql/sql_table.c trip/trip.c)
target_link_libraries(backend_pg PUBLIC server_engine
                                 PRIVATE proto_json server_config PkgConfig::LIBPQ)
