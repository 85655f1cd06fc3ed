"""Jobs on a cluster, from Python."""
