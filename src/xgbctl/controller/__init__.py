"""What any controller needs, under controller-runtime's names. Nothing here knows of XGBoost."""
