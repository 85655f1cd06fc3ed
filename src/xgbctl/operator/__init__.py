"""The daemon: it feeds `plan` from the caches, and carries out what `plan` returns."""
