"""Offers the HTTP API of gorush 1.22, and sends its items as urgent pushes. See docs/gorush.md."""
