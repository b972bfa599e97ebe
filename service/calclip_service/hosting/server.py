"""`calclip serve`: this process is the core, and it starts and stops the worker processes."""

import asyncio
import logging
import multiprocessing
import os
import signal
import socket
import tempfile
from collections.abc import Sequence
from multiprocessing.process import BaseProcess
from typing import Any

import uvloop
import zmq

from calclip.backbone.devices import resolve_devices, usable_cores
from calclip.errors import InvalidInput
from calclip_service.core.local import LocalCore
from calclip_service.hosting.rpc import CoreServer
from calclip_service.hosting.worker import DRAIN_SECONDS, start_logging, work
from calclip_service.ids import signing_secret
from calclip_service.settings import Settings

log = logging.getLogger(__name__)

CPU_CORES_A_WORKER = 16  # a photo decodes in about a tenth of the time that a core takes to embed it


def run(settings: Settings) -> None:
    start_logging()
    cuda = resolve_devices(settings.device)[0].type == "cuda"
    count = settings.workers or max(
        1, min(32, usable_cores() - 2) if cuda else usable_cores() // CPU_CORES_A_WORKER
    )
    signing_secret(settings)  # a state folder that cannot be written fails here, in one line
    listeners = _listen(settings, count)
    host, port = listeners[0].getsockname()[:2]
    with tempfile.TemporaryDirectory(prefix="calclip-") as private:
        address = f"ipc://{private}/core"
        spawn = multiprocessing.get_context("spawn")
        workers = [
            spawn.Process(target=work, args=(settings, one, address), daemon=True) for one in listeners
        ]
        if len(address) > zmq.IPC_PATH_MAX_LEN:
            raise InvalidInput(f"The path {private} is too long for a socket. Set TMPDIR to a shorter one.")
        # Workers inherit this. Until they serve, Ctrl-C must reach them only as this process's SIGTERM.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for worker, listener in zip(workers, listeners, strict=True):
            worker.start()
            listener.close()
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        try:
            ready = uvloop.run(_serve(settings, workers, address, url))
        finally:
            for worker in workers:
                worker.kill()
    if failed := any(worker.exitcode not in (0, -signal.SIGTERM) for worker in workers):
        log.error("A worker process died, or did not stop in time")
    if not ready:
        os._exit(failed)  # a download in progress cannot be interrupted, and would keep the process alive
    raise SystemExit(int(failed))


def _listen(settings: Settings, count: int) -> list[socket.socket]:
    """A socket for each worker on one port, so that the kernel spreads the connections."""
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.http_port, type=socket.SOCK_STREAM)[
            0
        ]
        # First without sharing: a second calclip must fail, and not join this one's port.
        with socket.create_server(address, family=family) as alone:
            address = alone.getsockname()
        return [
            socket.create_server(address, family=family, backlog=2048, reuse_port=True) for _ in range(count)
        ]
    except OSError as error:
        where = f"{settings.host}:{settings.http_port}"
        raise InvalidInput(
            f"Cannot listen on {where}: {error.strerror}. Choose another --host or --port."
        ) from None


async def _serve(settings: Settings, workers: Sequence[BaseProcess], address: str, url: str) -> bool:
    """Serve until a signal or a worker's death, then drain. Return whether the models had loaded."""
    loop, core = asyncio.get_running_loop(), LocalCore(settings)
    server = CoreServer(core, address)
    core.faults += [
        server.fault,
        lambda: None if all(w.is_alive() for w in workers) else "A worker process has died",
    ]
    serving, stopping = asyncio.create_task(server.serve()), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stopping.set)

    async def live() -> None:
        async with core.running():
            models = await core.models()
            names, first = ", ".join(model.name for model in models), models[0]
            log.info("Ready on %s with %s (%s, %s)", url, names, first.device, first.precision)
            await asyncio.Event().wait()

    living = asyncio.create_task(live())
    gone = asyncio.gather(*map(_ended, workers))
    ends: list[asyncio.Future[Any]] = [living, serving, gone, asyncio.create_task(stopping.wait())]
    await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    ready = (await core.status()).ready
    for worker in workers:
        worker.terminate()
    await asyncio.wait([gone], timeout=DRAIN_SECONDS + 2)
    for task in (living, serving):
        if task.done():
            task.result()
    return ready


async def _ended(worker: BaseProcess) -> None:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(worker.sentinel, ended.set)
    await ended.wait()
    loop.remove_reader(worker.sentinel)
    worker.join()
