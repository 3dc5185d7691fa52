"""Connects to the operator's SQLite, MySQL and PostgreSQL databases, and knows their dialects."""
