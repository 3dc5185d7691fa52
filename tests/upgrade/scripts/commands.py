"""Runs commands of whichever geventpush is on the path, one for each line of standard input.

A line is a JSON list of arguments. Its answer is a JSON list: exit code, output and errors.
"""

import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from tempfile import TemporaryFile

from gevent import monkey


def run(arguments):
    from geventpush import cli  # noqa: PLC0415 (only after patching)

    sys.argv = ["geventpush", *arguments]
    with TemporaryFile("w+") as out, TemporaryFile("w+") as err:
        try:
            with redirect_stdout(out), redirect_stderr(err):
                cli.run()
        except SystemExit as ending:
            code = ending.code or 0
        out.seek(0), err.seek(0)
        return code, out.read(), err.read()


if __name__ == "__main__":
    monkey.patch_all()
    for line in sys.stdin:
        print(json.dumps(run(json.loads(line))), flush=True)
