# Repeated reads are answered from memory, and a change by anyone, psql included, evicts its row.
# The table and the publication are in cache.sql.
#
#   curl localhost:5080/profiles --json '{"id":1,"name":"Ada"}'
#   curl localhost:5080/profiles/1
#   curl localhost:5080/profiles/1
#   curl localhost:5080/_/describe/profiles
pipelines:
  profiles:
    table: profiles
    cache: {ttl: 15m, max_size: 16MiB}
