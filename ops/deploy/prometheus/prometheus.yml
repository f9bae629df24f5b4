# A Prometheus that watches one installation. See docs/metrics.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One target covers every process. List one gateway, or the load balancer: a second would double the counters.
  - job_name: chancery
    authorization:
      # jq -r .token DIR/endpoint.json > chancery.key
      credentials_file: chancery.key
    static_configs:
      - targets: ["127.0.0.1:7700"]
