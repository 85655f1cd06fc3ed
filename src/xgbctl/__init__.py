"""Distributed XGBoost on Kubernetes."""
