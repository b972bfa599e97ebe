import sys

import pytest

from calclip_service.cli import main


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs `calclip` through the entry point that a shell uses, and returns its exit status and output."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["calclip", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, capfd.readouterr().out

    return run
