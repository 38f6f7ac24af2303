# Scrapes `tapstat serve`, and loads the alerts that stand beside this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: tapvm
    static_configs:
      # One for each host. An exporter on another host needs --listen.
      - targets: ["127.0.0.1:19435"]
