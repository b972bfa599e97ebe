"""A worker process: uvicorn and a front, connected to the replica's core."""

import asyncio
import logging
import multiprocessing
import os
import socket

import uvicorn

from calclip_service.front.app import create_app
from calclip_service.hosting.rpc import RemoteCore
from calclip_service.settings import Settings

DRAIN_SECONDS = 25  # inside the 30 that Kubernetes allows by default


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("calclip_service").setLevel(logging.INFO)


def work(settings: Settings, listener: socket.socket, address: str) -> None:
    start_logging()
    core = RemoteCore(address)
    config = uvicorn.Config(
        create_app(settings, core),
        log_config=None,
        access_log=False,  # a query string holds the caller's text
        lifespan="off",
        ws="none",
        timeout_keep_alive=75,  # longer than a load balancer's 60, so that the balancer closes first
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )

    async def serve() -> None:
        if parent := multiprocessing.parent_process():  # without the core there is nothing to drain
            asyncio.get_running_loop().add_reader(parent.sentinel, os._exit, 1)
        async with asyncio.TaskGroup() as group:
            links = group.create_task(core.listen()), group.create_task(core.beat())
            await uvicorn.Server(config).serve([listener])
            for link in links:
                link.cancel()

    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(serve())
