database: ${DATABASE_URL}
max_connections: 10
# Time for every node and balancer to learn that a pod is leaving.
drain_delay: 10s
listen:
  grpc: 0.0.0.0:5051
  http: 0.0.0.0:5080
  shm: off
  max_connection_age: 5m
tls:
  cert: /run/secrets/carpool/tls/tls.crt
  key: /run/secrets/carpool/tls/tls.key
access:
  - name: app
    token_file: /run/secrets/carpool/tokens/app.token
    read: [prices]
    write: [prices]
pipelines:
  prices:
    table: product_prices
    version: version
