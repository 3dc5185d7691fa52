"""The benchmarks run only by hand, so this keeps them from falling behind unseen."""

from importlib import import_module

from bench.__main__ import BENCHMARKS
from tests.support.docs import ROOT


def test_each_benchmark_loads_and_is_part_of_make_bench():
    names = {file.stem for file in (ROOT / "bench").glob("[a-z]*.py")}
    runnable = {name for name in names if hasattr(import_module(f"bench.{name}"), "main")}
    assert runnable == {*BENCHMARKS, "chaos"}
