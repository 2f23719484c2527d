# The trial on one machine. Run kubernetes/trial/make-secrets.sh first; see docs/deployment.md.
name: carpool

services:
  carpool:
    build: {context: .., dockerfile: deploy/Dockerfile}
    image: localhost/carpool:0.1.0
    pull_policy: build
    command: [--config, /etc/carpool/carpool.yaml]
    env_file: kubernetes/trial/secrets/database.env
    ports: ["127.0.0.1:5051:5051", "127.0.0.1:5080:5080"]
    volumes:
      - ./kubernetes/service/carpool.yaml:/etc/carpool/carpool.yaml:ro
      - ./kubernetes/trial/secrets/tls:/run/secrets/carpool/tls:ro
      - ./kubernetes/trial/secrets/tokens:/run/secrets/carpool/tokens:ro
    depends_on:
      postgres: {condition: service_healthy}
    restart: on-failure
    stop_grace_period: 60s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:17
    command: [postgres, -c, wal_level=logical]
    env_file: kubernetes/trial/secrets/postgres.env
    volumes:
      - ./kubernetes/trial/init.sql:/docker-entrypoint-initdb.d/init.sql:ro
      - data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30

volumes:
  data:
