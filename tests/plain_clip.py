"""open_clip as it comes: the reference that every faster path is held to."""

import open_clip
import torch
from PIL import Image
from sklearn.datasets import load_sample_images


class Stock:
    def __init__(self, name="ViT-B-32-quickgelu", pretrained="openai"):
        model, _, self.transform = open_clip.create_model_and_transforms(name, pretrained)
        self.model, self.tokenizer = model.eval().requires_grad_(False), open_clip.get_tokenizer(name)

    def images(self, images):
        return self.model.encode_image(torch.stack([self.transform(image) for image in images]))

    def texts(self, texts):
        return self.model.encode_text(self.tokenizer(texts))

    def probabilities(self, images, classes, templates=("a photo of a {}.",)):
        weights = open_clip.build_zero_shot_classifier(
            self.model, self.tokenizer, classes, templates, device="cpu"
        )
        features = torch.nn.functional.normalize(self.images(images), dim=1)
        return (self.model.logit_scale.exp() * features @ weights).softmax(dim=1).numpy()


def photos():
    """scikit-learn's two bundled photographs: a temple and a flower."""
    return [Image.fromarray(array) for array in load_sample_images().images]
