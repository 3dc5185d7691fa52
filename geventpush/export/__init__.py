"""Copies results, events and dead tokens from Redis to the operator's SQL tables, each once."""
