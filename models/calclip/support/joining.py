"""The backbone's embedding and the companion's, as one unit vector."""

import torch
from torch import Tensor

from calclip.support.embedded import Embedded, unit
from calclip.support.support_set import Support

# Of the variance, by measurement: the backbone's embedding, and each half of the companion's. A vision
# transformer's halves are its class token and its mean patch, which vary by very different amounts.
SHARES = torch.tensor([1.0, 1.25, 1.25])


def tower_gains(support: Support) -> Tensor | None:
    """What gives each part its share of the variance on the support set. None without a companion."""
    if support.companion is None:
        return None
    variances = torch.stack([part.flatten(0, 1).var(dim=0).sum() for part in _parts(support)])
    return unit((SHARES / variances.clamp(min=1e-3)).sqrt())


def joined(images: Embedded | Support, gains: Tensor | None) -> Tensor:
    """[..., D] without gains, and [..., D + E] with them."""
    if gains is None:
        return unit(images.features)
    return torch.cat([gain * part for gain, part in zip(gains, _parts(images), strict=True)], dim=-1)


def _parts(images: Embedded | Support) -> list[Tensor]:
    assert images.companion is not None
    return [unit(part) for part in (images.features, *images.companion.chunk(2, dim=-1))]
