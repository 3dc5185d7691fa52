import pytest

from geventpush.errors import InputError
from geventpush.settings import Settings
from geventpush.store.link import Link
from geventpush.units import Duration, Rate, Size

APP = '[apps.shop.fcm]\nservice_account_file = "firebase.json"\n'


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "geventpush.toml").write_text(text, encoding=encoding)
    return Settings(tmp_path / "geventpush.toml")


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (Duration, "500ms", 0.5),
        (Duration, "10m", 600),
        (Duration, " 2 Hours", 7200),
        (Duration, "7d", 604_800),
        (Rate, "600000/min", 10_000),
        (Rate, "500 / s", 500),
        (Rate, "Unlimited", float("inf")),
        (Size, "2GB", 2**31),
    ],
)
def test_quantities(kind, text, value):
    assert kind.parse(text) == value


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Duration, 30),
        (Duration, "-1s"),
        (Duration, "1/s"),
        (Duration, "99999d"),
        (Rate, "0/s"),
        (Rate, "1,000/s"),
        (Rate, 500),
        (Size, "2"),
    ],
)
def test_a_quantity_is_never_guessed(kind, text):
    with pytest.raises(ValueError, match=repr(text)):
        kind.parse(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            f"[sender]\nbatchsize = 5\n{APP}",
            "unknown key `sender.batchsize`. Did you mean `batch_size`?",
        ),
        (f"[database.main]\n{APP}", "Did you mean `databases`?"),
        (f'[databases]\nurl = "x"\n{APP}', "belongs in a section such as [databases.main]"),
        (
            f"[sender]\nlease = 30\n{APP}",
            '`sender.lease`: 30 is not a duration; write one like "30s"',
        ),
        (f'[sender]\nlease = "10ms"\n{APP}', 'at least "1s"'),
        (
            f"[sender]\nbatch_size = 5000\n{APP}",
            "`sender.batch_size`: expected a whole number <= 1000",
        ),
        (f"sender = 5\n{APP}", "`sender`: expected a table"),
        ("", "has no app"),
        ("apps = 1", "must be a section"),
        ("[apps.shop]", "add [apps.shop.apns] or"),
        ('[apps."a b".fcm]', "rename the app"),
        ('data_dir =\xa0"var"', "no-break spaces"),
        (f"```toml\n{APP}```", "Remove the lines with ```"),
        (APP.replace("\n", "\r"), "LF or CRLF"),
        ("data_dir = “var”", "straight quotes"),
        ("x = " + "[" * 2000, "nests deeper"),
    ],
)
def test_errors_name_the_file_the_key_and_the_remedy(tmp_path, text, words):
    with pytest.raises(InputError) as error:
        _ = load(tmp_path, text).sender
    assert "geventpush.toml" in str(error.value)
    assert words in str(error.value)


def test_a_byte_order_mark_is_fine_and_another_encoding_is_named(tmp_path):
    assert load(tmp_path, APP, "utf-8-sig").apps == {"shop": ["fcm"]}
    with pytest.raises(InputError, match="not UTF-8"):
        load(tmp_path, APP, "utf-16")


def test_a_variable_is_needed_only_by_the_section_that_uses_it(tmp_path, monkeypatch):
    text = f'[sender]\nbatch_size = "${{BATCH}}"\n[databases.main]\nurl = "${{UNSET_URL}}"\n{APP}'
    monkeypatch.setenv("BATCH", "7")
    settings = load(tmp_path, text)
    assert settings.sender.batch_size == 7
    with pytest.raises(InputError, match=r"`databases\.main\.url` uses .* UNSET_URL"):
        settings.database("main")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${UNSET:-a b}", "a b"),
        ("${EMPTY:-a}", "a"),
        ("${FULL:-a}", "${FULL}"),
        ("${FULL:-${UNSET}}", "${FULL}"),
        ("${UNSET:-}|${EMPTY}|${UNSET:-redis://a:-1/0}", "||redis://a:-1/0"),
        ("${UNSET:-${EMPTY:-b}-c}d}", "b-cd}"),
        ("$FULL ${FULL-a} ${1:-a}", "$FULL ${FULL-a} ${1:-a}"),
    ],
)
def test_a_default_serves_a_variable_that_is_unset_or_empty(tmp_path, monkeypatch, text, value):
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("FULL", "${FULL}")
    assert load(tmp_path, f'[segments.a]\nsql = "{text}"\n{APP}').segment("a").sql == value


def test_a_default_without_its_end_is_named(tmp_path):
    with pytest.raises(InputError, match="the default of DIR must end with }"):
        _ = load(tmp_path, f'data_dir = "${{DIR:-var"\n{APP}').data_dir


def test_the_file_is_found_through_the_environment_and_paths_start_there(tmp_path, monkeypatch):
    load(tmp_path, APP)
    monkeypatch.setenv("GEVENTPUSH_CONFIG", str(tmp_path / "geventpush.toml"))
    assert Settings().data_dir == tmp_path / "var"


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ('sentinels = ["a:26379"]', "needs `master`"),
        ('master = "push"', "`master` needs `sentinels`"),
        ('nodes = ["a"]', "add `cluster = true`"),
        ('cluster = true\nsentinels = ["a"]\nmaster = "m"', "not both"),
        ('master = "m"\nsentinels = ["a:1,b:2"]', "each host and port by itself"),
        ('master = "m"\nsentinels = ["redis://:SECRET@a:1"]', "no scheme or password"),
        ('cluster = true\nnodes = ["a:99999"]', "each host and port"),
        ('key_file = "a.pem"', "needs the `cert_file`"),
        ('cert_file = "-----BEGIN SECRET"', "not its content"),
        ('cluster = true\nurl = "unix:///tmp/redis.sock"', "not a socket"),
    ],
)
def test_a_redis_section_that_cannot_work_names_its_remedy(tmp_path, section, words):
    with pytest.raises(InputError, match=words) as error:
        Link(load(tmp_path, f"[redis]\n{section}\n{APP}").redis)
    assert "SECRET" not in str(error.value)
