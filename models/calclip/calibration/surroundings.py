"""The support set as a map, and where on it an image lies."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from calclip.calibration.familiarity import familiarity, known_rows
from calclip.support.embedded import Embedded
from calclip.support.joining import joined
from calclip.support.support_set import Support

MEMBERS = 32  # of a class, so that the cost of a request does not grow with the support set
OWN_NEIGHBOURS = 4
SPREAD_IMAGES, DIRECTIONS = 1024, 384
OUTSIDERS = 1024
OUTSIDER_REACH = (
    0.3  # a supplied stranger counts until it is this much farther than the class, in log distance
)
NEAREST = 1e-4  # a smaller distance is rounding noise


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Places are unit vectors [D], from `joined`. An adapter that knows no strangers has only `known`."""

    known: Tensor  # [N, D]
    gains: Tensor | None = None
    members: Tensor | None = None  # [K, M] rows of `known`, padded with -1
    means: Tensor | None = None  # [K, D]
    directions: Tensor | None = None  # [R, D], in which the images of one class differ
    outsiders: Tensor | None = None  # [S, D], the images that were labelled as of no class

    @classmethod
    def of(cls, support: Support, classes: int, gains: Tensor | None) -> "Surroundings":
        rows = known_rows(support.labels)
        return cls(joined(support.only(["clean"]), gains)[rows, 0], gains).labelled(
            support.labels[rows], classes
        )

    def labelled(self, labels: Tensor, classes: int) -> "Surroundings":
        """With the class [N] of each known image. Every class has one."""
        counts = labels.bincount(minlength=classes)
        groups = labels.argsort(stable=True).split(counts.tolist())
        members = pad_sequence([rows[:MEMBERS] for rows in groups], batch_first=True, padding_value=-1)
        means = torch.zeros(classes, self.known.shape[1]).index_add(0, labels, self.known) / counts[:, None]
        centred = (self.known - means[labels])[:SPREAD_IMAGES]
        values, vectors = (part[..., -DIRECTIONS:] for part in torch.linalg.eigh(centred @ centred.T))
        ridge = centred.square().sum(dim=1).mean().clamp(min=NEAREST)
        directions = (vectors / (values.clamp(min=0) + ridge).sqrt()).T @ centred
        return replace(self, members=members, means=means, directions=directions)

    def beside(self, outsiders: Tensor) -> "Surroundings":
        return replace(self, outsiders=outsiders[:OUTSIDERS] if len(outsiders) else None)

    @property
    def extent(self) -> float:
        return float(self.known.var(dim=0).sum())

    def place(self, images: Embedded | Support) -> Tensor:
        return joined(images, self.gains)

    def familiarity(self, places: Tensor) -> Tensor:
        return familiarity(places, self.known)

    def signals(self, places: Tensor, adapted: Tensor, without: Tensor | None = None) -> Tensor:
        """Places [B, D] and adapted logits [B, K] -> the signs [B, 4] that an image is of no class.

        They are the top logit's height, the log of the Mahalanobis distance to that class, the log of the distance to
        its nearest images, and nearness to an outsider. `without` [B] is a class that each image may not take.
        """
        assert self.members is not None and self.means is not None and self.directions is not None
        allowed = adapted if without is None else adapted.scatter(1, without[:, None], -torch.inf)
        top, label = allowed.max(dim=1)
        offset, rows = places - self.means[label], self.members[label]
        apart = offset.square().sum(dim=1) - (offset @ self.directions.T).square().sum(dim=1)
        cosines = (self.known[rows] @ places[:, :, None])[..., 0].masked_fill(rows < 0, -torch.inf)
        own = _log_distance(cosines, OWN_NEIGHBOURS)
        near = torch.zeros_like(own)
        if self.outsiders is not None:
            near = (own + OUTSIDER_REACH - _log_distance(places @ self.outsiders.T, 2)).clamp(0, 2)
        return torch.stack([top - adapted.mean(dim=1), apart.clamp(min=NEAREST).log(), own, near], dim=1)

    def tensors(self) -> dict[str, Tensor]:
        """All but `known`, which an adapter keeps under that name."""
        return {f"surroundings.{k}": one for k, one in vars(self).items() if one is not None and k != "known"}

    @classmethod
    def stored(cls, known: Tensor, tensors: Mapping[str, Tensor]) -> "Surroundings":
        return cls(known, *(tensors.get(f"surroundings.{field.name}") for field in fields(cls)[1:]))


def _log_distance(cosines: Tensor, neighbours: int) -> Tensor:
    """Of the mean cosine distance to the nearest few. Padding is -inf."""
    nearest = cosines.topk(min(neighbours, cosines.shape[1]), dim=1).values
    return (1 - nearest.masked_fill(nearest.isinf(), torch.nan).nanmean(dim=1)).clamp(min=NEAREST).log()
