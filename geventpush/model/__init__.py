"""The data types that all other layers share, and pure functions on them."""
