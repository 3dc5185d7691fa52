"""Connections to the operator's databases, and their dialects."""
