"""The `calclip` command. Each command imports what it runs when it runs, so that --help needs no torch."""

import sys

import typer

from calclip.errors import CalclipError
from calclip_service.cli.demo import demo
from calclip_service.cli.classify import classify
from calclip_service.cli.evaluate import evaluate
from calclip_service.cli.replay import replay
from calclip_service.cli.serve import serve
from calclip_service.cli.train import calibrate, train

app = typer.Typer(
    help="Classify images with CLIP, with confidence that can be trusted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(serve)
app.command()(train)
app.command()(calibrate)
app.command()(evaluate)
app.command()(classify)
app.command()(replay)
app.command()(demo)


def main() -> None:
    try:
        app(prog_name="calclip")
    except (CalclipError, OSError) as error:
        sys.exit(f"Error: {error}")
