"""`calclip serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from calclip.choices import Precision
from calclip_service.cli.options import BACKBONE_HELP


def serve(
    host: Annotated[str | None, Option(help="Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, Option(help="Default: 8000.")] = None,
    backbone: Annotated[list[str] | None, Option(help=f"{BACKBONE_HELP} Repeat it for several.")] = None,
    adapters: Annotated[Path | None, Option(help="A folder of adapter folders. Default: ./adapters.")] = None,
    device: Annotated[str | None, Option(help="auto (default), cpu, cuda, cuda:N or cuda:all.")] = None,
    precision: Annotated[Precision | None, Option(help="Default: fp16 on CUDA, fp32 on a CPU.")] = None,
    workers: Annotated[
        int | None, Option(help="Processes that parse and decode. Default: by device.")
    ] = None,
    queue_length: Annotated[
        int | None, Option(help="Images that may wait in each worker. Default: 256.")
    ] = None,
) -> None:
    """Serve the HTTP API and the web page.

    Each option is also a variable, such as CALCLIP_HOST; the port's is CALCLIP_HTTP_PORT.
    """
    given = {name: value for name, value in locals().items() if value is not None}

    from calclip_service.hosting.server import run
    from calclip_service.settings import read_settings

    run(read_settings(**{"http_port" if name == "port" else name: value for name, value in given.items()}))
