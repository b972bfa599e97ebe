"""HTTP load, from processes of its own. A request is (path, content type, body)."""

import asyncio
import itertools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import aiohttp
import numpy as np


@dataclass
class Reply:
    request: int  # its index among the requests
    sent: float  # seconds since the start
    seconds: float
    status: int  # 0 where no answer came
    body: bytes


def saturate(url, requests, seconds, clients, processes=1):
    """Each client sends its next request as soon as it has an answer."""
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        runs = [
            pool.submit(_run, url, requests, seconds, max(1, clients // processes), None)
            for _ in range(processes)
        ]
        return [reply for run in runs for reply in run.result()]


def arrive(url, requests, seconds, rate):
    """Requests arrive at random (Poisson, seeded) whether or not the server keeps up."""
    return _run(url, requests, seconds, None, rate)


def _run(*arguments):
    return asyncio.run(_load(*arguments))


async def _load(url, requests, seconds, clients, rate):
    replies, turns, start = [], itertools.cycle(range(len(requests))), time.perf_counter()

    def now():
        return time.perf_counter() - start

    async def send(sent):
        path, kind, body = requests[index := next(turns)]
        try:
            async with session.post(url + path, data=body, headers={"Content-Type": kind}) as response:
                status, answer = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            status, answer = 0, repr(error).encode()
        replies.append(Reply(index, sent, now() - sent, status, answer[:400]))

    async def client():
        while now() < seconds:
            await send(now())

    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
        asyncio.TaskGroup() as group,
    ):
        for _ in range(clients or 0):
            group.create_task(client())
        if rate:  # latency counts from when a request was due, so a late generator hides nothing
            for due in np.random.default_rng(0).exponential(1 / rate, int(rate * seconds)).cumsum():
                await asyncio.sleep(due - now())
                group.create_task(send(due))
    return replies


def throughput(replies):
    """Answers a second from the first request to the last answer. Any failure spoils the run."""
    failed = [reply for reply in replies if reply.status != 200]
    assert not failed, failed[0]
    return len(replies) / max(reply.sent + reply.seconds for reply in replies)


def latency(replies):
    """p50 and p99 in milliseconds."""
    return np.percentile([1000 * reply.seconds for reply in replies], [50, 99])
