import asyncio
import threading
from concurrent.futures import Future

from benchgate.worker.lanes import Lanes


def test_an_async_call_that_is_under_way_when_the_lanes_end_is_still_answered():
    lanes, answer = Lanes(), Future()
    entered, may_return = threading.Event(), threading.Event()

    async def poll():
        entered.set()
        return await asyncio.to_thread(may_return.wait)

    lanes.submit("poll", lambda: answer.set_result(lanes.call(poll)))
    entered.wait()
    lanes.end()
    may_return.set()

    assert answer.result(timeout=20) is True
