# Scrapes Corbel's nodes, with an SVID in the folder svid beside this file.
global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: corbel
    scheme: https
    tls_config:
      cert_file: svid/svid.pem
      key_file: svid/svid_key.pem
      ca_file: svid/svid_bundle.pem
      # Every node's certificate from the built-in CA has this name.
      server_name: localhost
    static_configs:
      - targets: ["127.0.0.1:8471"]
