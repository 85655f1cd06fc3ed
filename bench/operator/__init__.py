"""The operator, beside Kubeflow's, Kubernetes' Job controller, and no controller at all."""
