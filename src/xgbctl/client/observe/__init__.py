"""Reads jobs and changes nothing: follows them, explains them, and gets their logs and models."""
