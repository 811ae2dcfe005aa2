global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: surgegate
    authorization:
      credentials_file: metrics-token # a file beside this one, holding SURGEGATE_METRICS_TOKEN
    static_configs:
      # One address for each deployment. Any worker answers for the whole fleet, so two would count it twice.
      - targets: ["127.0.0.1:8000"]
