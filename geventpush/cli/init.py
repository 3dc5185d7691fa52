"""The `init` command, which writes the first settings and the files for a deployment."""

import getpass
import json
import os
import re
import secrets
import site
import sysconfig
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import click

from geventpush.cli.common import config_option, config_path, say
from geventpush.errors import InputError
from geventpush.settings.reader import choose_path

_USUAL_FOLDER = "/opt/geventpush"
"""The templates work as they stand in this folder. `init` puts the real one in its place."""
_USUAL_PROGRAMS = re.compile(rf"(?:{_USUAL_FOLDER}|%\(here\)s)/\.venv/bin|{_USUAL_FOLDER}")
_UNQUOTABLE = re.compile(r"""["'\\$%;#\x00-\x1f]""")

_FIRST_STEPS = """\
  1. Put your APNs key or FCM service account in {settings},
     and your phone's token in campaign.toml.
  2. geventpush check
  3. geventpush --pool 16
  4. In another terminal: geventpush send campaign.toml --wait"""


class _Deployment(NamedTuple):
    names: list[str]
    steps: str
    has_own_settings: bool = False


_DEPLOYMENTS = {
    "supervisord": _Deployment(
        ["supervisord.conf", "logrotate.conf"],
        """\
  1. Fill in {settings}, and run: geventpush check
  2. If you lack supervisord, install geventpush again with its `supervisor` extra.
  3. supervisord -c supervisord.conf
  4. supervisorctl -c supervisord.conf status""",
    ),
    "systemd": _Deployment(
        ["geventpush.service"],
        """\
  1. Fill in {settings}, and run: geventpush check
  2. The service runs as the user `{user}`, who must exist and own this folder.
     Run geventpush's commands as that user too.
  3. sudo cp geventpush.service /etc/systemd/system/
  4. sudo systemctl enable --now geventpush""",
    ),
    "docker": _Deployment(
        ["Dockerfile", "compose.yaml", "container.toml", ".env"],
        """\
  1. Fill in container.toml, and the empty lines of .env.
  2. docker compose up --detach --build
  3. docker compose exec geventpush geventpush check
  4. Open http://127.0.0.1:8088, and sign in with the PUSH_API_KEY of .env.""",
        has_own_settings=True,
    ),
    "kubernetes": _Deployment(
        [
            "Dockerfile",
            "kustomization.yaml",
            "kubernetes.yaml",
            "kubernetes-redis.yaml",
            "container.toml",
            ".env",
        ],
        """\
  1. Fill in container.toml, and the empty lines of .env.
  2. Build the image as the Dockerfile says, push it, and name it in kustomization.yaml.
  3. kubectl apply --kustomize .
  4. kubectl exec deploy/geventpush -- geventpush check""",
        has_own_settings=True,
    ),
}


@click.command()
@click.option(
    "--deploy",
    type=click.Choice(list(_DEPLOYMENTS), case_sensitive=False),
    help="Also write the files that run the daemon in production. Settings that exist are kept.",
)
@config_option
def init(deploy: str | None) -> None:
    """Write commented settings and a first campaign."""
    settings = choose_path(config_path())
    campaign = settings.with_name("campaign.toml")
    texts = {settings: _template("geventpush.toml"), campaign: _template("campaign.toml")}
    steps = _FIRST_STEPS
    if deploy:
        names, steps, has_own_settings = _DEPLOYMENTS[deploy]
        texts = {path: text for path, text in texts.items() if not os.path.lexists(path)}
        texts = {} if has_own_settings else texts
        texts |= {settings.with_name(name): _deployment_file(name, settings) for name in names}
    _write_all(texts)
    say(f"\nNext:\n{steps.format(settings=settings.name, user=_service_user())}")


def _template(*path: str) -> str:
    return files(__package__).joinpath("templates", *path).read_text(encoding="utf-8")


def _deployment_file(name: str, settings: Path) -> str:
    """Return the template with this installation's paths and user, and with new secrets."""
    text = _template("deploy", name.removeprefix("."))
    if name == ".env":
        text = re.sub("RANDOM", lambda _: secrets.token_hex(24), text)
        return text.replace("GEVENTPUSH_SOURCE=", f"GEVENTPUSH_SOURCE={_installed_from()}")
    folder, programs = str(settings.absolute().parent), _programs_folder()
    for path in (folder, programs, settings.name):
        if odd := _UNQUOTABLE.search(path):
            raise InputError(
                f"{path!r} has a {odd[0]!r}, which {name} could not hold. Use a plainer path."
            )
    text = text.replace("User=geventpush", f"User={_service_user()}")
    if settings.name != "geventpush.toml":
        text = text.replace("--pool 16", f'--pool 16 --config "{settings.name}"')
    return _USUAL_PROGRAMS.sub(lambda found: programs if "venv" in found[0] else folder, text)


def _programs_folder() -> str:
    """Where pip put the `geventpush` program, which differs after `pip install --user`."""
    is_users = Path(__file__).is_relative_to(site.getusersitepackages())
    return sysconfig.get_path(
        "scripts", sysconfig.get_preferred_scheme("user" if is_users else "prefix")
    )


def _service_user() -> str:
    return getpass.getuser() if os.geteuid() else "geventpush"


def _installed_from() -> str:
    """The folder or git URL that pip installed this from, or "" if it was a wheel."""
    # A clone that is on the path has metadata of its own, which lacks this file.
    texts = (
        each.read_text("direct_url.json") for each in metadata.distributions(name="geventpush")
    )
    origin = json.loads(next(filter(None, texts), "{}"))
    if "dir_info" in origin:
        return unquote(origin["url"].removeprefix("file://"))
    return f"{origin['url']}#{origin['vcs_info']['commit_id']}" if "vcs_info" in origin else ""


def _write_all(texts: dict[Path, str]) -> None:
    for path in texts:
        if os.path.lexists(path):
            raise InputError(
                f"{path} exists, so nothing was written. Move it, or use another folder."
            )
    try:
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600 if path.name == ".env" else 0o666)
            path.write_text(text, encoding="utf-8")
            say(f"Wrote {path}")
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename}: {error.strerror}. Use another folder."
        ) from None
