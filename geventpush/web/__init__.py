"""Everything on the daemon's HTTP port: the /v1 API, gorush's API, the metrics and the console."""
