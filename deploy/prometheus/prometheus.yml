global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: streamdedup
    dns_sd_configs:  # Compose resolves the service name to one address per worker
      - {names: [worker], type: A, port: 9464, refresh_interval: 10s}
