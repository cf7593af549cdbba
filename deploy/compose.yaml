# Two servers and Prometheus, published on loopback only.
name: adaptpool

x-server: &server
  image: adaptpool:0.3.0
  environment:
    ADAPTPOOL_HTTP_LISTEN: 0.0.0.0:8000
    ADAPTPOOL_METRICS_LISTEN: 0.0.0.0:9090
    ADAPTPOOL_SOURCE: data=/data
  # Whoever may call the servers may read this folder.
  volumes: ["${DATA:-../samples}:/data:ro"]
  # The server takes its threads and its memory budget from these two.
  cpus: 2
  mem_limit: 4g
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than the server's --drain-timeout of 30s.
  stop_grace_period: 40s

services:
  server-1:
    <<: *server
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    ports: ["127.0.0.1:50061:50051", "127.0.0.1:8001:8000"]
  server-2:
    <<: *server
    # It runs the image that server-1 builds.
    pull_policy: never
    depends_on: [server-1]
    ports: ["127.0.0.1:50062:50051", "127.0.0.1:8002:8000"]
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus.yml:/etc/prometheus/prometheus.yml:ro"]
    ports: ["127.0.0.1:9090:9090"]
