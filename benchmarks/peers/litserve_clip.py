"""Stock open_clip in LitServe, as a careful user would write it: batched, with the class embeddings cached.

Usage: python litserve_clip.py BACKBONE DEVICE WORKERS BATCH PORT
"""

import io
import os
import sys
from functools import cache
from pathlib import Path

import litserve
import open_clip
import torch
from fastapi import Request
from PIL import Image


class Clip(litserve.LitAPI):
    def setup(self, device):
        name, workers = sys.argv[1], int(sys.argv[3])
        architecture, _, tag = name.partition("/")
        source = (f"local-dir:{name}", None) if Path(name).is_dir() else (f"{architecture}-quickgelu", tag)
        torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // workers))
        self.dtype = torch.float32 if device == "cpu" else torch.float16
        model, _, self.transform = open_clip.create_model_and_transforms(*source)
        self.model, tokenizer = model.eval().to(device, self.dtype), open_clip.get_tokenizer(source[0])

        @cache
        def texts(classes):
            tokens = tokenizer([f"a photo of a {name}." for name in classes]).to(device)
            return model.encode_text(tokens, normalize=True)

        self.texts = texts

    def decode_request(self, request: Request):
        with request["image"].file as file:
            return self.transform(Image.open(io.BytesIO(file.read()))), tuple(request["classes"].split(","))

    def batch(self, inputs):
        return inputs

    @torch.inference_mode()
    def predict(self, inputs):
        items = inputs if isinstance(inputs, list) else [inputs]
        pixels = torch.stack([image for image, _ in items]).to(self.device, self.dtype)
        features = 100 * self.model.encode_image(pixels, normalize=True)
        rows = [
            (self.texts(classes) @ row).softmax(0).tolist()
            for row, (_, classes) in zip(features, items, strict=True)
        ]
        return rows if isinstance(inputs, list) else rows[0]

    def encode_response(self, output):
        return {"probabilities": output}


if __name__ == "__main__":
    _, _, device, workers, batch, port = sys.argv
    api = Clip(max_batch_size=int(batch), batch_timeout=0.002 if int(batch) > 1 else 0)
    server = litserve.LitServer(api, accelerator=device, devices=1, workers_per_device=int(workers))
    server.run(host="127.0.0.1", port=int(port), log_level="warning", generate_client_file=False)
