add_check_suite(json SOURCES json_test.c LIBRARIES proto_json)
