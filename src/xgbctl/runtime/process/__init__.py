"""This process by itself: its place in the job, its CPUs, signals, and the progress it serves."""
