# Tenants take turns, so a busy one starves no other. Writes wait 5 ms for company, and those of
# the tenant `archive` wait 2 s. The table is in partitions.sql.
#
#   curl localhost:5080/events --json '{"tenant":"acme","id":1,"payload":{"clicks":3}}'
#   curl localhost:5080/events/acme/1
pipelines:
  events:
    table: events
    created: created_at
    partition_by: [tenant]
    partitions: 8
    max_delay: 5ms
    partition_delays: {archive: 2s}
