"""The `sandbox` command, which runs the fake providers in the foreground."""

import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click
import gevent

from geventpush.cli.common import interruptible, notice, say
from geventpush.documents import convert
from geventpush.units import Duration

if TYPE_CHECKING:
    from geventpush.sandbox.server import Sandbox
    from geventpush.sandbox.wire import ReceivedPush

_SHOWN_PER_S = 3


@contextmanager
def running_sandbox(port: int, latency_s: float) -> "Iterator[Sandbox]":
    """Run the sandbox for the block. Its keys are in a temporary folder, removed afterwards."""
    from geventpush.sandbox.keyring import Keyring  # noqa: PLC0415 (other commands start faster)
    from geventpush.sandbox.server import Sandbox  # noqa: PLC0415

    with interruptible(), tempfile.TemporaryDirectory(prefix="geventpush-") as folder:
        server = Sandbox(Keyring(Path(folder)), port, latency_s)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free port.")
@click.option("--latency", default="50ms", show_default=True, help="How long each reply takes.")
def sandbox(port: int, latency: str) -> None:
    """Run a stand-in for each provider, and print settings that point at them."""
    from geventpush.sandbox.server import PROVIDERS  # noqa: PLC0415

    latency_s = convert(latency, Duration, "--latency")
    with suppress(click.Abort), running_sandbox(port, latency_s) as server:
        latest: deque[ReceivedPush] = deque(maxlen=_SHOWN_PER_S)
        server.on_accept = latest.append
        say(f"# Good until this sandbox stops.\n{server.settings(providers=PROVIDERS)}")
        notice(
            f"The sandbox is at {server.url}. Save the settings above as geventpush.toml.\n"
            "A token that starts with `dead` is unregistered, and one with `bad` is refused."
            f"\nA browser's token: {server.subscription('first')}\nCtrl-C stops it."
        )
        reported = 0
        while True:
            gevent.sleep(1)
            while latest:
                push = latest.popleft()
                short = f"{push.token[:8]}..."
                body = push.body.decode(errors="replace").replace(push.token, short)
                notice(f"{push.provider} {short} {body}")
            if server.statuses.total() > reported:
                reported = server.statuses.total()
                notice(f"So far: {server.accepted_count:,} accepted, in {reported:,} requests.")
