# Whole as it is. For an existing Prometheus, add these two entries to its own lists, and copy rules.yml beside it.
rule_files:
  - rules.yml

scrape_configs:
  # The rules and dashboards expect this job name. An agent on another machine needs listen = "0.0.0.0:10946".
  - job_name: civitals
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:10946"]
