"""Documents that are small, but costly to a careless reader."""

import tracemalloc

import pytest
from msgspec import Struct

from geventpush.documents import convert, parse_document
from geventpush.errors import InputError

DOTTED = "a." * 30_000 + "a"


def read(text):
    return parse_document(text.encode(), "the file", is_json=False)


@pytest.mark.parametrize(
    "text",
    [
        f"{DOTTED} = 1",
        f"[{DOTTED}]",
        f"[[{DOTTED}]]",
        f"x = {{ {DOTTED} = 1 }}",
        f"x = [{{ y = '#', {DOTTED} = 1 }}]",
        f'x = """a\\"""b""""\ny = \'\'\'\'\\\'\'\'\n{DOTTED} = 1',
        '"a" . ' * 10_000 + "'a' = 1",
        "''\t." * 10_000 + "a",
    ],
    ids=range(8),
)
def test_a_long_dotted_key_is_refused_in_little_memory(text):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="nests deeper than 32"):
            read(text)
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


def test_many_dotted_keys_have_a_limit():
    with pytest.raises(InputError, match="over 100,000 dots"):
        read("".join(f"k{n}{'.a' * 30} = 1\n" for n in range(4000)))


def test_dots_in_values_and_comments_do_not_count():
    quoted = [f'"{DOTTED}"', f"'{DOTTED}'", f'"""\n"{DOTTED} = 1"""', f"'''\n''{DOTTED}'''"]
    document = read(f'# {DOTTED}\n"{DOTTED}" = 1\nx = [{", ".join(quoted)}]\n')
    assert all(DOTTED in text for text in document["x"])
    assert (
        len(read("[[audience.devices]]\nscore = 1.5\n" * 101_000)["audience"]["devices"]) == 101_000
    )


def test_a_long_key_is_not_spelled_out_for_each_item_below_it():
    class Item(Struct):
        size: int = 0

    class Key(str):
        spelled = 0

        def __format__(self, spec):
            Key.spelled += 1
            return super().__format__(spec)

    shape, key = dict[str, list[Item]], Key("k" * 1000)
    assert len(convert({key: [{"size": 1}] * 100}, shape, "the file", "at")[key]) == 100
    assert Key.spelled == 0
    with pytest.raises(InputError, match=r"unknown key `at\.k{197}`"):
        convert({key: [{"colour": 1}]}, shape, "the file", "at")
