add_check_suite(sim SOURCES callers.c database.c model.c sim_test.c LIBRARIES server_core)
add_check_suite(fills SOURCES fills_test.c LIBRARIES server_core)
add_check_suite(overload SOURCES overload_test.c LIBRARIES server_core)
add_check_suite(store SOURCES store_test.c LIBRARIES server_core)
