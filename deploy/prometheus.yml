global:
  scrape_interval: 5s

scrape_configs:
  - job_name: adaptpool
    static_configs:
      - targets: ["server-1:9090", "server-2:9090"]
