add_executable(driver driver.c ../../client/cli/items.c ../../client/cli/lines.c)
target_link_libraries(driver PRIVATE carpool proto_json yajl sodium)
