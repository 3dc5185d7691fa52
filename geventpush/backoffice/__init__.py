"""The back office: staff write campaigns as rows of a SQL table, and read their progress there."""
