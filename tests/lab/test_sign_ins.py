"""How long links and sign-ins last, and how many there can be."""

import pytest

from benchgate.lab.access import sign_ins
from benchgate.lab.access.sign_ins import MAX_PER_HOLDER, SignIns

pytestmark = pytest.mark.anyio


async def test_links_and_sign_ins_expire(journal, monkeypatch):
    book = SignIns(journal)
    browser = await book.begin("ada", "ada")
    assert (book.redeem(book.invite("ada")), book.holder_of(browser)) == ("ada", "ada")
    monkeypatch.setattr(sign_ins, "LINK_S", -1)
    monkeypatch.setattr(sign_ins, "SIGN_IN_S", -1)
    assert (book.redeem(book.invite("ada")), book.holder_of(browser)) == (None, None)


async def test_one_holders_flood_ends_only_their_own_oldest(journal):
    book, holders = SignIns(journal), ["olga", *["ada"] * (MAX_PER_HOLDER + 1)]
    codes = [book.invite(holder) for holder in holders]
    browsers = [await book.begin(holder, holder) for holder in holders]
    left = ["olga", None, *holders[2:]]
    assert list(map(book.redeem, codes)) == left
    assert list(map(SignIns(journal).holder_of, browsers)) == left
