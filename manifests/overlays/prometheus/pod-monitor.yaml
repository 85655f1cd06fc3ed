apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: xgbctl-operator
spec:
  # The alerts and the dashboard select on job="xgbctl-operator".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: xgbctl-operator
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
