# Lets nothing reach the pods of the job "recovery" but its other pods, and the operator.
# XGBoost picks its ports at random, so within the job all are open.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: recovery
spec:
  podSelector: &job
    matchLabels:
      training.kubeflow.org/job-name: recovery
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *job
    # Progress. Add Prometheus's namespace here to scrape the master.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: xgbctl-system
      ports:
        - port: 9998
