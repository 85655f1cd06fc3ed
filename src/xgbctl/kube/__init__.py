"""The wire to the API server: credentials, requests and retries, paged lists, watch streams."""
