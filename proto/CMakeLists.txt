# The flat records and the tables that both sides share. Needs only libc.
add_library(proto_record STATIC buffer.c record.c row.c types.c)
