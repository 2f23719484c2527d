add_check_suite(json SOURCES json_test.c LIBRARIES proto_json)
add_check_suite(log SOURCES log_test.c LIBRARIES server_log)
