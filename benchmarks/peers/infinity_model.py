"""Write a ViT-B CLIP with random weights in transformers' format, which is all that timing Infinity needs.

Usage: python infinity_model.py FOLDER PATCH_SIZE
"""

import json
import sys
from pathlib import Path

import open_clip
import transformers

folder = Path(sys.argv[1])
transformers.CLIPModel(
    transformers.CLIPConfig(vision_config={"patch_size": int(sys.argv[2])})
).save_pretrained(folder)
(folder / "vocab.json").write_text(json.dumps(open_clip.SimpleTokenizer().encoder))
(folder / "merges.txt").write_text("#version: 0.2\n")
special = {"bos_token": "<start_of_text>"} | dict.fromkeys(
    ("eos_token", "pad_token", "unk_token"), "<end_of_text>"
)
tokenizer = transformers.CLIPTokenizer(folder / "vocab.json", folder / "merges.txt", **special)
transformers.CLIPProcessor(transformers.CLIPImageProcessor(), tokenizer).save_pretrained(folder)
