"""Checkpoints: a fit's state in storage, from which it resumes when every rank was lost."""
