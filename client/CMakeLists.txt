add_library(transport_shm STATIC c/transport/shm.c)
target_link_libraries(transport_shm PRIVATE shm)
add_library(transport_grpc STATIC c/transport/grpc.c c/transport/grpc_channel.c)
target_link_libraries(transport_grpc PUBLIC proto_protobuf proto_grpc)

# All of the library but c/connection/address.c, which alone knows what transports there are.
add_library(client_objects OBJECT
  c/blocking.c c/client.c c/reply.c c/shared.c
  c/calls/dispatcher.c c/calls/encode.c c/calls/in_doubt.c c/calls/message_window.c
  c/calls/numbering.c c/calls/pending.c
  c/connection/connection.c c/connection/options.c c/connection/poller.c)

# add_client_library(NAME STATIC|SHARED TRANSPORT...)
function(add_client_library name type)
  add_library(${name} ${type} c/connection/address.c $<TARGET_OBJECTS:client_objects>)
  target_link_libraries(${name} PRIVATE ${ARGN} shm proto_record Threads::Threads)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
  if(transport_grpc IN_LIST ARGN)
    target_compile_definitions(${name} PRIVATE CARPOOL_WITH_GRPC)
  endif()
  if(type STREQUAL SHARED)
    set(exports ${CMAKE_CURRENT_SOURCE_DIR}/c/carpool.map)
    target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
    # Structs that callers fill in may grow with each minor version.
    set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports} VERSION ${PROJECT_VERSION}
                          SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  endif()
endfunction()

add_client_library(carpool SHARED transport_shm transport_grpc)
add_client_library(carpool-shm SHARED transport_shm)
add_client_library(carpool_static STATIC transport_shm transport_grpc)

add_library(cli_load STATIC cli/bench/histogram.c cli/bench/load.c)
target_link_libraries(cli_load PUBLIC carpool_static)

add_executable(carpool_cli
  cli/bench.c cli/delay.c cli/describe.c cli/job.c cli/keys.c cli/main.c cli/put.c cli/token.c
  cli/bench/generator.c cli/bench/workload.c
  cli/common/arguments.c cli/common/description.c cli/common/items.c cli/common/output.c
  cli/import/digest.c cli/import/import.c cli/import/manifest.c cli/import/matcher.c
  cli/import/mended.c
  cli/put/input.c cli/put/lines.c cli/put/report.c cli/put/scratch.c cli/put/sender.c)
target_link_libraries(carpool_cli PRIVATE cli_load proto_json sodium m)
set_target_properties(carpool_cli PROPERTIES OUTPUT_NAME carpool)

add_executable(carpool-example examples/prices.c)
target_link_libraries(carpool-example PRIVATE carpool-shm)
set_target_properties(carpool-example PROPERTIES C_STANDARD 99)

pkg_check_modules(OUTBOX_PQ REQUIRED IMPORTED_TARGET libpq)
add_executable(carpool-outbox examples/outbox.c)
target_link_libraries(carpool-outbox PRIVATE carpool-shm PkgConfig::OUTBOX_PQ)
set_target_properties(carpool-outbox PROPERTIES C_STANDARD 99)
