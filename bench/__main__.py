"""Runs the benchmarks in turn, and lists at the end every target that was missed."""

import argparse
import subprocess
import sys

BENCHMARKS = (
    *("speed", "sizing", "campaigns", "people", "waiting", "experiments", "events", "reports"),
    *("export", "team", "api", "providers", "timing", "sharing", "memory"),
)


def misses_of(name, *arguments):
    """Run one benchmark, and pass its output on."""
    print(f"\n== bench/{name}.py", flush=True)
    command, misses = [sys.executable, "-u", "-m", f"bench.{name}", *arguments], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            if line.startswith("MISSED "):
                misses.append(line.removeprefix("MISSED ").strip())
    return misses or (["it did not finish"] if process.returncode else [])


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to bench.speed.")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    args, others = parser.parse_known_args()
    misses = [
        f"{name}: {miss}"
        for name in args.only
        for miss in misses_of(name, *(others if name == "speed" else ()))
    ]
    print("\nMissed:" if misses else "\nEvery target is met.", *misses, sep="\n  ")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
