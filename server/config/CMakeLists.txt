pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET libpq)

add_library(server_config STATIC config.c document.c features.c key_table.c keys.c load.c
            options.c pipelines.c security.c values.c words.c)
target_link_libraries(server_config PUBLIC server_core PRIVATE shm PkgConfig::YAML
                      PkgConfig::LIBPQ m)
