"""What the operator and the pods both know."""
