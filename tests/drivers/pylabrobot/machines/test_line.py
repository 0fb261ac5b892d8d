import asyncio
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgate.drivers.pylabrobot.machines.line import Line
from benchgate.sdk import Interrupted


async def let_others_go(times):
    for _ in range(times):
        await asyncio.sleep(0)


@given(
    st.lists(
        st.tuples(st.sampled_from(["act", "read", "stop"]), st.integers(0, 20), st.integers(0, 3)),
        max_size=8,
    )
)
def test_a_stop_waits_only_for_the_exchange_in_flight_and_ends_the_turn_that_acts(users):
    line, in_flight, stops, completed = Line(), [], [], []
    waiting_stops = set()

    async def use(number, kind, delay, pause):
        await let_others_go(delay)
        if kind == "stop":
            stops.append(number)
            waiting_stops.add(number)
        async with {"act": lambda: line, "read": line.reading, "stop": line.stopping}[kind]():
            stops_before = len(stops)
            for _ in range(3):
                async with line.exchange(within_s=60):  # Only the order is in question.
                    assert not in_flight
                    assert kind == "stop" or not waiting_stops
                    assert kind != "act" or len(stops) == stops_before
                    in_flight.append(number)
                    await let_others_go(2)
                    in_flight.pop()
                await let_others_go(pause)
            waiting_stops.discard(number)
        completed.append(number)

    async def cut_short_or_not(*arguments):
        with suppress(Interrupted):
            await use(*arguments)

    async def together():
        await asyncio.gather(*(cut_short_or_not(n, *user) for n, user in enumerate(users)))

    asyncio.run(together())

    assert {n for n, user in enumerate(users) if user[0] != "act" or not stops} <= set(completed)


def test_an_exchange_that_is_never_answered_is_given_up_and_its_late_reply_discarded():
    line, received = Line(), []

    async def drain():
        received.clear()

    async def converse():
        line.drain = drain
        with pytest.raises(TimeoutError, match=r"did not answer within 0\.01 s"):
            async with line, line.exchange(within_s=0.01):
                await asyncio.Event().wait()
        asyncio.get_running_loop().call_later(0.01, received.append, "late")
        async with line.stopping(), line.exchange():
            await asyncio.sleep(0.02)
            return list(received)

    assert asyncio.run(converse()) == []
