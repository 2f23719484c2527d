add_check_suite(sim SOURCES callers.c database.c model.c sim_test.c LIBRARIES server_core)
