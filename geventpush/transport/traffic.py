"""Counts one provider's connections and the latency of its replies, for the metrics."""

from bisect import bisect_left

LATENCY_BOUNDS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Traffic:
    def __init__(self) -> None:
        self.connections = 0
        self.replies = [0] * (len(LATENCY_BOUNDS_S) + 1)
        """A histogram of latency: one count for each bound, and a last one for slower replies."""
        self.waited_s = 0.0

    def count_replies(self, count: int, latency_s: float) -> None:
        self.replies[bisect_left(LATENCY_BOUNDS_S, latency_s)] += count
        self.waited_s += count * latency_s
