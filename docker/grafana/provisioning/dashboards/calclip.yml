apiVersion: 1
providers:
  - name: calclip
    type: file
    options:
      path: /etc/grafana/dashboards
