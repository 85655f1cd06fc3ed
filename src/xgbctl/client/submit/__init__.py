"""Creates jobs: from options, from a manifest, with a script, or as a rerun of a finished job."""
