import asyncio
import threading

import pytest

from calclip.errors import Unavailable
from calclip_service.core.aside import Aside
from calclip_service.watchdog import Watchdog
from tests.servers import until


@pytest.mark.anyio
async def test_a_text_pass_stops_once_its_caller_has_left(tiny):
    entered, left, outcomes = threading.Event(), threading.Event(), []

    def work():
        entered.set()
        left.wait(60)
        try:
            outcomes.append(tiny.prototypes(["never", "seen before"]))
        except Unavailable as error:
            outcomes.append(error)

    caller = asyncio.create_task(Aside("Text", 1, Watchdog(60))(work))
    await until(entered.is_set)
    caller.cancel()
    await asyncio.wait([caller])
    left.set()
    await until(lambda: outcomes)
    assert isinstance(outcomes[0], Unavailable)


@pytest.mark.anyio
@pytest.mark.parametrize(("cuda", "threads"), [(False, 5), (True, 1)])
async def test_a_thread_outlasts_its_task_on_cuda_alone(cuda, threads):
    aside = Aside("Text", 1, Watchdog(60), cuda)
    assert len({await aside(threading.current_thread) for _ in range(5)}) == threads
