"""XGBoostJobs in files, and the CRD that they must satisfy. Nothing here needs a cluster."""
