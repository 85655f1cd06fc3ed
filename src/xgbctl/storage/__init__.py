"""Files on a disk, S3 or GCS: where they are, retries, and writes that are whole or absent."""
