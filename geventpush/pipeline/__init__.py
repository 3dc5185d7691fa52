"""What becomes of a device between its row and its request. It has no loops, leases or sockets.

`feed.py` and `send.py` each hold a list of stages, and every caller runs the same two lists.
"""
