"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calclip.choices import Precision, Tuning, TuningLoss

BACKBONE_HELP = "An open_clip architecture/tag, hf-hub:owner/name, or a local folder."
DATA_HELP = "A folder of class folders, or a CSV file with a path column and a label column."

Data = Annotated[Path, Argument(help=DATA_HELP)]
BackboneOption = Annotated[
    str | None, Option("--backbone", help=f"{BACKBONE_HELP} Default: the adapter's, or ViT-B-32/openai.")
]
DeviceOption = Annotated[
    str, Option("--device", envvar="CALCLIP_DEVICE", help="auto, cpu, cuda, cuda:N or cuda:all.")
]
PrecisionOption = Annotated[
    Precision,
    Option("--precision", envvar="CALCLIP_PRECISION", help="auto is fp16 on CUDA and fp32 on a CPU."),
]
TemplatesOption = Annotated[
    list[str] | None, Option("--template", help="A prompt with {} for the class name. Repeat it to ensemble.")
]
TuningOption = Annotated[Tuning | None, Option("--tuning", help="Tune the prompt on 64 views of each image.")]
TuningLossOption = Annotated[
    TuningLoss | None, Option("--tuning-loss", help="A range constraint for --tuning.")
]
