apiVersion: 1
providers:
  - name: civitals
    folder: civitals
    type: file
    options:
      path: /etc/grafana/civitals
