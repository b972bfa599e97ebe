"""The adapter methods. A new one is a file here and a line in METHODS."""

from calclip.errors import InvalidInput, suggestion
from calclip.methods.auto import Auto
from calclip.methods.base import Method
from calclip.methods.clap import Clap
from calclip.methods.clip_adapter import ClipAdapter
from calclip.methods.cocoop import CoCoOp
from calclip.methods.coop import CoOp
from calclip.methods.gda import Gda
from calclip.methods.linear_probe import LinearProbe
from calclip.methods.maple import MaPLe
from calclip.methods.taskres import TaskRes
from calclip.methods.tip_adapter import TipAdapter, TipAdapterF
from calclip.methods.zero_shot import ZeroShot

METHODS: dict[str, Method] = {
    "auto": Auto(),
    "zero-shot": ZeroShot(),
    "linear-probe": LinearProbe(),
    "clap": Clap(),
    "taskres": TaskRes(),
    "clip-adapter": ClipAdapter(),
    "tip-adapter": TipAdapter(),
    "tip-adapter-f": TipAdapterF(),
    "gda": Gda(),
    "coop": CoOp(),
    "cocoop": CoCoOp(),
    "maple": MaPLe(),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InvalidInput(f"Unknown method {name!r}. {suggestion(name, METHODS)}")
    return METHODS[name]
