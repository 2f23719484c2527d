# The flat records and the tables that both sides share. Needs only libc.
add_library(proto_record STATIC buffer.c record.c row.c types.c)

# The JSON form, shared by the HTTP door and the CLI.
pkg_check_modules(JSON_FORM REQUIRED IMPORTED_TARGET yajl libsodium)
add_library(proto_json STATIC json_read.c json_write.c)
target_link_libraries(proto_json PUBLIC proto_record PRIVATE PkgConfig::JSON_FORM unistring)
