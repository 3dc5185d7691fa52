"""Xiaomi's Mi Push, for phones in mainland China."""
