database: ${DATABASE_URL}
# Every pod of the application takes this many of PostgreSQL's connections.
max_connections: 4
listen:
  grpc: off
  http: off
  shm: /run/carpool/carpool.sock
  shm_mode: "0660" # the pod's containers share a group
pipelines:
  prices:
    table: product_prices
    version: version
