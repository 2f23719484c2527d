pkg_check_modules(OTLP REQUIRED IMPORTED_TARGET libcurl libprotobuf-c libsodium)
add_library(server_ops STATIC collector.c exporter.c metrics.c otlp.c snapshot.c span.c
            trace_settings.c traceparent.c traces.c)
target_field_numbers(server_ops otlp)
target_link_libraries(server_ops PUBLIC server_log
                      PRIVATE server_core server_engine backend_pg PkgConfig::OTLP unistring)
