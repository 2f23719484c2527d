add_check_suite(json SOURCES json_test.c LIBRARIES proto_json)
add_check_suite(log SOURCES log_test.c LIBRARIES server_log)

add_check_suite(histogram SOURCES histogram_test.c ../../client/cli/histogram.c)
add_check_suite(client SOURCES client_test.c fake_transport.c ../../client/address.c
                LIBRARIES client_objects shm proto_record Threads::Threads)
foreach(function malloc calloc realloc reallocarray strdup clock_gettime)
  target_link_options(test_client PRIVATE LINKER:--wrap=${function})
endforeach()
add_check_suite(ring SOURCES ring_test.c LIBRARIES shm)
add_check_suite(channel SOURCES channel_test.c LIBRARIES shm Threads::Threads)
add_check_suite(spin SOURCES spin_test.c LIBRARIES shm)
add_check_suite(transport_shm SOURCES transport_shm_test.c LIBRARIES transport_shm shm)
add_check_suite(protobuf SOURCES protobuf_test.c LIBRARIES proto_protobuf)
