pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET GLOBAL libpq)

# Adds to `target` a C string called `name` that holds the file.
function(embed_sql target name path)
  read_as_literal(${CMAKE_CURRENT_SOURCE_DIR}/${path} bytes)
  file(CONFIGURE OUTPUT ${path}.c
       CONTENT "extern const char ${name}[];\nconst char ${name}[] = \"@bytes@\";\n" @ONLY)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${path}.c)
endfunction()

add_library(backend_pg STATIC postgres.c
  catalog/catalog.c catalog/catalog_key.c catalog/catalog_own_sql.c catalog/catalog_table.c
  catalog/catalog_type.c catalog/reach.c
  connection/connection.c connection/errors.c connection/libpq_connect.c connection/pool.c
  connection/script.c connection/server_choice.c connection/session.c
  ledger/calls.c ledger/ledger.c own_schema/own_schema.c own_sql/run_own_sql.c
  sql/params.c sql/rows.c sql/source.c sql/sql.c sql/sql_table.c sql/sql_value.c sql/times.c
  table/run_read.c table/run_stepwise.c table/run_write.c table/table_write.c
  trip/numbering.c trip/recovery.c trip/stepwise.c trip/trip.c trip/turn.c)
embed_sql(backend_pg reach_query catalog/reach.sql)
embed_sql(backend_pg ledger_functions ledger/ledger.sql)
foreach(version 1 2 3)
  embed_sql(backend_pg migration_${version} own_schema/migration_${version}.sql)
endforeach()
target_link_libraries(backend_pg PUBLIC server_engine PkgConfig::LIBPQ
                                 PRIVATE proto_json server_config xxhash)
