"""The `users` commands, which act on people, whatever campaign or push is meant for them."""

from pathlib import Path

import click
import msgspec

from geventpush.audience.user_list import read_user_ids
from geventpush.cli.common import config_option, json_option, open_workspace, print_json, say
from geventpush.cli.user_report import in_apps, show_erasure, show_user
from geventpush.errors import InputError, UnreachableError
from geventpush.model.timestamps import utc_of_iso
from geventpush.operations import consent
from geventpush.operations.erase import erase as erase_user
from geventpush.operations.user_report import report_on_user

ids_argument = click.argument("ids", metavar="[ID]...", nargs=-1)
file_option = click.option(
    "--file",
    type=click.Path(path_type=Path, allow_dash=True, readable=False),
    metavar="FILE",
    help="Ids, one on each line or in a CSV's `user_id` column. `-` is standard input.",
)
app_option = click.option("--app", help="Only in this app. By default, in all.")


@click.group()
def users() -> None:
    """Opt users out or in, see why one got nothing, or erase one.

    An ID is a `user_id`, or the token of a row that has none.
    """


@users.command("opt-out")
@ids_argument
@file_option
@click.option("--category", help="Only from this category. By default, from everything.")
@click.option("--until", metavar="TIME", help='Such as 30d, or "2027-01-08 09:00+01:00".')
@json_option
@app_option
@config_option
def opt_out(
    *,
    ids: tuple[str, ...],
    file: Path | None,
    category: str | None,
    until: str | None,
    as_json: bool,
    app: str | None,
) -> None:
    """Stop sending to them, also in runs that have begun."""
    given = _gather(ids, file)
    with open_workspace() as workspace:
        done = consent.opt_out(workspace, app, given, category, until)
    if as_json:
        print_json(msgspec.to_builtins(done))
        return
    what = f"`{done.category}`" if done.category else "all campaigns and categories"
    end = f"until {utc_of_iso(done.until)}" if done.until else "for good"
    say(f"Opted {_users(done.users)} out of {what}{in_apps(done.apps)}, {end}.")
    if done.shortened:
        say(f"For {_users(done.shortened)}, this replaces an opt-out that would have ended later.")
    if not done.category:
        say("An urgent push that names no category, such as a login code, still goes.")


@users.command("opt-in")
@ids_argument
@file_option
@click.option("--category", help="Lift this category's opt-out. By default, the general one.")
@json_option
@app_option
@config_option
def opt_in(
    *, ids: tuple[str, ...], file: Path | None, category: str | None, as_json: bool, app: str | None
) -> None:
    """Lift one opt-out. Their others stay."""
    given = _gather(ids, file)
    with open_workspace() as workspace:
        done = consent.opt_in(workspace, app, given, category)
    if as_json:
        print_json(msgspec.to_builtins(done))
        return
    what, where = _name(done.category), in_apps(done.apps)
    if done.lifted:
        say(f"Lifted the {what} for {_users(done.lifted)}{where}.")
    if others := done.users - done.lifted:
        say(f"{_users(others)} had no {what}{where}.")
    for each in done.remaining:
        flag = f"with --category {each.category}" if each.category else "without --category"
        say(f"The {_name(each.category)} still holds for {_users(each.users)}. Lift it {flag}.")


@users.command()
@click.argument("user", metavar="ID")
@json_option
@app_option
@config_option
def show(user: str, app: str | None, *, as_json: bool) -> None:
    """Say why they got nothing: devices, opt-outs, caps, what waits, and results."""
    with open_workspace() as workspace:
        report = report_on_user(workspace, app, _one_id(user))
    if as_json:
        print_json(msgspec.to_builtins(report))
    else:
        show_user(report)


@users.command()
@click.argument("user", metavar="ID")
@json_option
@app_option
@config_option
def erase(user: str, app: str | None, *, as_json: bool) -> int:
    """Opt them out, and remove their ids, tokens and columns from Redis and the export."""
    with open_workspace() as workspace:
        done = erase_user(workspace, app, _one_id(user))
    if as_json:
        print_json(msgspec.to_builtins(done))
    else:
        show_erasure(done)
    return 0 if done.is_complete else UnreachableError.exit_code


def _gather(ids: tuple[str, ...], file: Path | None) -> list[str]:
    if not ids and file is None:
        raise InputError("Say which users: list their ids, or give --file FILE.")
    for each in ids:
        if each == "-" or ("," in each and not each.lstrip().startswith("{")):
            raise InputError(
                f"{each[:60]!r} is not clearly one user id. Put spaces between ids, or use --file,"
                " where `-` is standard input."
            )
    return [*ids, *(read_user_ids(file) if file else ())]


def _one_id(given: str) -> str:
    if "," in given and not given.lstrip().startswith("{"):
        raise InputError(f"{given[:60]!r} is not clearly one user id. Give one user at a time.")
    return given


def _users(count: int) -> str:
    return f"{count:,} {'user' if count == 1 else 'users'}"


def _name(category: str | None) -> str:
    return f"opt-out of `{category}`" if category else "general opt-out"
