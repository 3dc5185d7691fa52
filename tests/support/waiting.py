import time

import gevent

PATIENCE_S = 60
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 0.05


def eventually(condition, timeout=PATIENCE_S, explain=None):
    """The first true value that `condition` gives. A costly condition is asked less often."""
    deadline = time.monotonic() + timeout
    while True:
        began = time.thread_time()
        if value := condition():
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {timeout} s. {explain() if explain else ''}")
        cost_s = time.thread_time() - began
        gevent.sleep(min(max(_SHORTEST_PAUSE_S, 50 * cost_s), _LONGEST_PAUSE_S))
