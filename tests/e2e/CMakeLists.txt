add_executable(driver driver.c ../../client/cli/common/items.c ../../client/cli/put/lines.c)
target_link_libraries(driver PRIVATE carpool proto_json yajl sodium)

add_executable(client_crowd client_crowd.c)
target_link_libraries(client_crowd PRIVATE carpool Threads::Threads)
