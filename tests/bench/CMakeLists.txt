add_executable(empty_grpc empty_grpc.c)
target_link_libraries(empty_grpc PRIVATE proto_grpc)

pkg_check_modules(BENCH_PQ REQUIRED IMPORTED_TARGET libpq)
add_executable(bench_ceiling ceiling.c)
target_link_libraries(bench_ceiling PRIVATE cli_load proto_record PkgConfig::BENCH_PQ Threads::Threads)

add_executable(bench_generator generator.c paced.c workloads.c)
target_link_libraries(bench_generator PRIVATE cli_load Threads::Threads m)

pkg_check_modules(BENCH_EVENTS REQUIRED IMPORTED_TARGET libevent_core)
add_executable(bench_relay relay.c)
target_link_libraries(bench_relay PRIVATE PkgConfig::BENCH_EVENTS)

add_executable(bench_idle_clients idle_clients.c)
target_link_libraries(bench_idle_clients PRIVATE carpool_static)

add_executable(bench_jobs jobs.c)
target_link_libraries(bench_jobs PRIVATE cli_load)

add_custom_target(bench_programs DEPENDS bench_ceiling bench_generator bench_idle_clients bench_jobs
                                         bench_relay determinant empty_grpc)

add_test(NAME bench_verdicts COMMAND /usr/bin/python3 -m pytest -q test_verdicts.py
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
