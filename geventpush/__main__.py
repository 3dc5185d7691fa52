"""The entry point: patch first, and only then import anything that touches sockets."""

import gc
import os

from gevent import monkey


def main() -> None:
    # A closed standard stream gets /dev/null. Otherwise a socket would get what is printed.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    gc.disable()  # Importing makes no garbage, and looking for some takes a fifth of its time.
    monkey.patch_all()
    from geventpush.cli import run, streams  # noqa: PLC0415

    gc.freeze()
    gc.enable()
    streams.guard_output()
    run()


if __name__ == "__main__":
    main()
