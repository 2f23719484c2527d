pkg_check_modules(FEED_LIBRARIES REQUIRED IMPORTED_TARGET libsodium libxxhash)

add_library(feed_pgoutput STATIC pgoutput.c)

add_library(backend_feed STATIC changes.c dependencies.c feed.c inspect.c link.c problems.c
                                publishing.c replication.c watch.c)
target_link_libraries(backend_feed PUBLIC server_engine PkgConfig::LIBPQ
                                   PRIVATE backend_pg feed_pgoutput server_config
                                           PkgConfig::FEED_LIBRARIES)
