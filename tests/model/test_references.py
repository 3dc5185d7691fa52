"""References are accepted exactly as they were signed."""

from hypothesis import given
from hypothesis import strategies as st

from geventpush.model.devices import digest_tokens
from geventpush.model.references import REFERENCE_LENGTH, Signer, digest_app, digest_run

OLD, NEW = "the-old-secret-of-the-tests", "the-new-secret-of-the-tests"
DEVICES = digest_tokens("apns", "abc")


def signed(*secrets, run="sale"):
    references = Signer(secrets).sign("shop", run, 1_800_000_000_999, b"".join(DEVICES))
    return [each.decode() for each in references]


def test_a_reference_tells_its_device_only_to_who_has_the_secret():
    references = signed(OLD, NEW)
    assert {len(each) for each in references} == {REFERENCE_LENGTH}
    assert list(map(Signer([NEW, OLD]).verify, references)) == [
        (digest_app("shop"), digest_run("sale"), 1_800_000_000, device) for device in DEVICES
    ]
    assert Signer([NEW]).verify(references[0]) is Signer([]).verify(references[0]) is None
    assert DEVICES[0].hex() not in references[0]
    assert references[0][32:] != signed(OLD, run="news")[0][32:]
    assert Signer([OLD]).sign("shop", "sale", 0, b"") == []


def test_references_in_pushes_that_have_left_stay_valid():
    assert signed(OLD)[0] == "f3fbbc3820e19efe0b0a709b6b49d20052473b35882328413e86d10b99165e6f"


def test_no_changed_bit_and_no_mix_of_two_is_accepted():
    ours, other, signer = signed(OLD)[0], signed(OLD, run="news")[0], Signer([OLD])
    changed = [f"{int(ours, 16) ^ 1 << bit:064x}" for bit in range(256)]
    odd = [other[:32] + ours[32:], ours[:-2], f"{ours}00", f"{ours[:-2]}  ", "é" * 64]
    assert set(map(signer.verify, changed + odd)) == {None}
    assert signer.verify(ours)


@given(st.text() | st.text("0123456789abcdef ", min_size=64, max_size=64))
def test_any_text_is_refused_without_an_error(text):
    assert Signer([OLD]).verify(text) is None
