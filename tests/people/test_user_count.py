from hypothesis import given
from hypothesis import strategies as st

from geventpush.model.devices import Devices
from geventpush.model.users import UserCount, user_name

USERS = st.sampled_from([0, 7, "7", " 7", "07", -7, "-7", 2**25, str(2**25), 2**25 - 1, "ann", ""])
FEW_USERS = st.lists(st.sampled_from([0, 7, "7", "07", -7, 2**18 - 1, 2**18, 2**25, "ann", "bo"]))


@given(st.lists(st.lists(USERS | st.none(), min_size=1, max_size=4), max_size=5))
def test_users_are_counted_once_whatever_their_type_and_company(slices):
    count, expected = UserCount(), set()
    for users in slices:
        digests = [b"token %02d" % at for at in range(len(users))]
        count.add(Devices(users, users, b"".join(digests)))
        expected |= {user_name(user) or token for user, token in zip(users, digests, strict=True)}
    assert int(count) == len(expected)


@given(FEW_USERS, FEW_USERS)
def test_the_users_of_one_count_who_are_not_in_another_are_counted_once(ours, theirs):
    counts = UserCount(), UserCount()
    for count, users in zip(counts, (ours, theirs), strict=True):
        count.add(Devices(users, users))
    expected = set(map(user_name, ours)) - set(map(user_name, theirs))
    assert counts[0].count_not_in(counts[1]) == len(expected)
