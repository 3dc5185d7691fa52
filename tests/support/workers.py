"""Runs the suite in several pytest processes, since pytest-xdist cannot run under gevent.

Each process takes the next file that no other has taken, and prints a line when it has run it.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

CLAIMS = "TEST_CLAIMS"
"""The variable that names the folder in which workers mark the files that they take."""
_SLOWEST = ("tests/test_chaos", "tests/engine/", "tests/scaling/", "tests/store/", "tests/deploy/")


def run_share(session, folder):
    """One worker's loop over the tests."""
    files = defaultdict(list)
    for item in session.items:
        files[item.nodeid.partition("::")[0]].append(item)
    in_order = sorted(files, key=lambda name: [not name.startswith(each) for each in _SLOWEST])
    mine = (name for name in in_order if _claim(folder, name))
    name = next(mine, None)
    while name:
        began, failed_before, items = time.monotonic(), session.testsfailed, files[name]
        for item, following in zip(items, [*items[1:], None], strict=True):
            # Pytest must know the next test beforehand, to keep the fixtures that it shares.
            if following is None:
                done, name = name, next(mine, None)
            item.ihook.pytest_runtest_protocol(
                item=item, nextitem=following or (files[name][0] if name else None)
            )
        verdict = "FAILED" if session.testsfailed > failed_before else "ok"
        _mark(folder, done).write_text(verdict)
        progress = f"{sum(bool(mark.stat().st_size) for mark in folder.iterdir()):3}/{len(files)}"
        seconds = time.monotonic() - began
        print(f"{progress} {verdict:6} {seconds:4.0f} s  {done}", file=sys.stderr, flush=True)


def _mark(folder, name):
    """It is empty while that file's tests run."""
    return folder / name.replace("/", ".")


def _claim(folder, name):
    try:
        _mark(folder, name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def main(count, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        (claims := Path(folder, "claims")).mkdir()
        workers = {}
        for number in range(int(count)):
            report = Path(folder, f"report-{number}")
            with report.open("wb") as output:
                workers[report] = subprocess.Popen(
                    [sys.executable, "-m", "pytest", "--quiet", *arguments],
                    stdout=output,
                    env={**os.environ, CLAIMS: str(claims)},
                )
        codes = [worker.wait() for worker in workers.values()]
        for report in workers:
            print(report.read_text(errors="replace"))
    return int(any(codes))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
