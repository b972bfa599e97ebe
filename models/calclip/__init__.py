"""CLIP image classification whose confidence can be trusted. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calclip.adapters.versions import promote, prune, rollback, versions
    from calclip.api import audit, calibrate, compare, load, train
    from calclip.errors import CalclipError
    from calclip.evaluation.evaluation import evaluate
    from calclip.inference.model import Model
    from calclip.inference.prediction import Prediction

__all__ = [
    "CalclipError",
    "Model",
    "Prediction",
    "audit",
    "calibrate",
    "compare",
    "evaluate",
    "load",
    "promote",
    "prune",
    "rollback",
    "train",
    "versions",
]

_HOMES = {
    "CalclipError": "errors",
    "Model": "inference.model",
    "Prediction": "inference.prediction",
    "evaluate": "evaluation.evaluation",
    **dict.fromkeys(("promote", "prune", "rollback", "versions"), "adapters.versions"),
}


def __getattr__(name: str) -> Any:
    # On first use, so that the command line and the decoding processes start without torch.
    if name not in __all__:
        raise AttributeError(f"module 'calclip' has no attribute {name!r}")
    return getattr(import_module(f"calclip.{_HOMES.get(name, 'api')}"), name)
