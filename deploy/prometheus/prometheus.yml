# The least that a Prometheus needs to scrape civitals. List each runner's agent under `targets`;
# an agent on another machine has to be started with `--listen 0.0.0.0:10946`.
scrape_configs:
  - job_name: civitals
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:10946"]
