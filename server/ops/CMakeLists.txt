set(OTLP_GENERATED ${CMAKE_CURRENT_BINARY_DIR}/otlp.pb-c.c ${CMAKE_CURRENT_BINARY_DIR}/otlp.pb-c.h)
add_custom_command(OUTPUT ${OTLP_GENERATED} DEPENDS otlp.proto
                   COMMAND protoc-c --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
                           --c_out=${CMAKE_CURRENT_BINARY_DIR} otlp.proto)

pkg_check_modules(OTLP REQUIRED IMPORTED_TARGET libcurl libprotobuf-c libsodium)
add_library(server_ops STATIC collector.c exporter.c metrics.c otlp.c snapshot.c span.c
            trace_settings.c traceparent.c traces.c ${OTLP_GENERATED})
target_include_directories(server_ops SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(server_ops PUBLIC server_log
                      PRIVATE server_core server_engine backend_pg PkgConfig::OTLP unistring)
