"""HTTP/2 and HTTP/1.1 clients, TLS and proxies. Nothing here interprets a provider's reply."""
