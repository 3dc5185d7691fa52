"""Runs the suite in several pytest processes, since pytest-xdist cannot run under gevent.

Each process takes the next share that no other has taken, and prints a line when it has run it.
A share is usually one file. The cases for one database server are a share of their own, so that
only one worker starts that server for them, and so is each storm.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

CLAIMS = "TEST_CLAIMS"
"""The variable that names the folder in which workers mark the shares that they take."""
_DATABASES = ("mysql", "mariadb", "postgresql")
_STORMS = "tests/test_chaos.py"
_FIRST = (
    *(_STORMS, *_DATABASES, "tests/store/test_books", "tests/web/test_openapi"),
    *("tests/engine/", "tests/scaling/", "tests/deploy/", "tests/upgrade/", "tests/web/"),
    *("tests/operations/", "tests/store/", "tests/cli/", "tests/backoffice/"),
)
"""The long shares start first, so that no worker is left running one alone at the end."""


def run_shares(session, folder):
    """One worker's loop over the tests."""
    shares = defaultdict(list)
    for item in session.items:
        shares[_share_of(item)].append(item)
    for name in sorted(shares, key=lambda name: [not name.startswith(each) for each in _FIRST]):
        if not _claim(folder, name):
            continue
        began, failed_before, items = time.monotonic(), session.testsfailed, shares[name]
        # Pytest keeps the fixtures that `nextitem` shares, so the session's outlive each share.
        for item, following in zip(items, [*items[1:], session], strict=True):
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        verdict = "FAILED" if session.testsfailed > failed_before else "ok"
        _mark(folder, name).write_text(verdict)
        done = sum(bool(mark.stat().st_size) for mark in folder.iterdir())
        seconds = time.monotonic() - began
        line = f"{done:3}/{len(shares)} {verdict:6} {seconds:4.0f} s  {name}"
        print(line, file=sys.stderr, flush=True)


def _share_of(item):
    file = item.nodeid.partition("::")[0]
    if file == _STORMS:
        return item.nodeid
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return next((name for name in _DATABASES if name in parameters), file)


def _mark(folder, name):
    """It is empty while that share's tests run."""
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
