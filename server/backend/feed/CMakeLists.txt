pkg_check_modules(FEED_LIBRARIES REQUIRED IMPORTED_TARGET libsodium libxxhash)

add_library(feed_pgoutput STATIC pgoutput.c)

add_library(backend_feed STATIC changes.c dependencies.c feed.c findings.c follower.c line.c
                                publishing.c survey.c watch.c)
target_link_libraries(backend_feed PUBLIC server_engine PkgConfig::LIBPQ
                                   PRIVATE backend_pg feed_pgoutput server_config
                                           PkgConfig::FEED_LIBRARIES)
