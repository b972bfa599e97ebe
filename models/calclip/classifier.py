"""From embeddings to calibrated predictions, for one model and one query. Every interface scores through this."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from calclip.adapter import Adapter
from calclip.backbone import Backbone
from calclip.choices import ZERO_SHOT
from calclip.correction import PRIOR
from calclip.errors import AdapterError, InferenceFailed, InvalidClasses, UnknownClasses, Unsupported, listed
from calclip.familiarity import familiarity
from calclip.methods import METHODS
from calclip.methods.base import Scorer
from calclip.names import DEFAULT_TEMPLATES, check_classes, class_key, unspaced_key
from calclip.prediction import LogitRange, Prediction, Query, ranked
from calclip.sals import sals
from calclip.task import Embedded, Task
from calclip.tuning import tuned_scorer
from calclip.views import CLEAN, TUNING_VIEWS, View


@dataclass(frozen=True, eq=False)
class Logits:
    """Each is [B, K], over the classes that were asked for."""

    zero_shot: Tensor
    adapted: Tensor
    served: Tensor
    familiarity: Tensor | None  # [B]


class Classifier:
    """Checks the query and does all the work that depends on the classes alone."""

    def __init__(
        self, backbone: Backbone, adapter: Adapter | None, query: Query, whole: "Classifier | None" = None
    ) -> None:
        """`whole` is the adapter's classifier for the default query. A subset then shares its matrices."""
        if query.tuning_loss and not query.tuning:
            raise Unsupported("tuning_loss applies to test-time tuning only. Add tuning=tpt or tuning=c-tpt.")
        self.backbone, self.adapter = backbone, adapter
        self._task, self._subset = _task(backbone, adapter, query)
        own = adapter is not None and self._task.prototypes is adapter.prototypes
        if own and whole:
            self._task = whole._task
        self.classes = query.classes or self._task.classes
        self.longest_name = max(map(len, self.classes))
        self.spaces_matter = len(set(map(unspaced_key, self.classes))) < len(self.classes)
        self.calibration = _calibration(adapter, query)
        self.views: tuple[View, ...] = TUNING_VIEWS if query.tuning else (CLEAN,)

        name, weights = (adapter.card.recipe.method, adapter.weights) if adapter else (ZERO_SHOT, {})
        if not query.tuning:
            self._scorer: Scorer = (
                whole._scorer if own and whole else METHODS[name].scorer(weights, self._task)
            )
        elif name in (ZERO_SHOT, "coop"):
            self._scorer = tuned_scorer(self._task, weights.get("context"), query.tuning, query.tuning_loss)
        else:
            raise Unsupported(f"Tuning moves a prompt, which {name} lacks. Use zero-shot or a coop adapter.")
        self.costly = bool(query.tuning) or METHODS[name].costly_scoring

        fits = own and not query.tuning and self.calibration == "sals-fitted"
        self._fit = adapter.card.calibration if adapter and fits else None
        self.fitted = self._fit is not None
        self.own_classes = own
        # The configuration that an adapter's reference describes; for zero-shot, any classes without tuning.
        complete = fits and len(self.classes) == len(self._task.classes)
        self.default = complete or self.calibration == ZERO_SHOT

    def logits(self, batch: Embedded) -> Logits:
        """`batch` holds each image's `views` in turn."""
        features = batch.features[:: len(self.views)]
        zero_shot = self._task.zero_shot(features)
        adapted = served = zero_shot if self.calibration == ZERO_SHOT else self._scorer(batch)
        familiar = familiarity(features, self.adapter.known) if self.adapter and self._fit else None
        if self.calibration == "sals-fitted":  # fitted over all the classes, so applied before the cut
            served = (self._fit.correction if self._fit else PRIOR).apply(adapted, zero_shot, familiar)
        if self._subset is not None:
            zero_shot, adapted, served = (logits[:, self._subset] for logits in (zero_shot, adapted, served))
        if self.calibration == "sals":  # the paper cuts the classes first
            served = sals(adapted, zero_shot)
        return Logits(zero_shot, adapted, served, familiar)

    def predict(self, batch: Embedded) -> list[Prediction | InferenceFailed]:
        logits = self.logits(batch)
        stacked = torch.stack([logits.zero_shot, logits.adapted, logits.served], dim=1)  # [B, 3, K]
        # float64, so that a confident row's small probabilities neither tie nor vanish
        probabilities = stacked.softmax(dim=2, dtype=torch.float64).numpy()
        ranges = np.ptp(stacked.nan_to_num(0, 0, 0).numpy(), axis=2).tolist()
        familiar = [None] * len(ranges) if logits.familiarity is None else logits.familiarity.tolist()
        return [self._prediction(*row) for row in zip(probabilities, ranges, familiar, strict=True)]

    def _prediction(
        self, probabilities: np.ndarray, ranges: list[float], familiar: float | None
    ) -> Prediction | InferenceFailed:
        if not np.isfinite(probabilities).all():
            return InferenceFailed()
        zero_shot, raw, served = probabilities
        chosen = unfamiliar = None
        if self._fit and familiar is not None:
            size = max(1, int((served >= self._fit.set_threshold).sum()))
            chosen = tuple(name for name, _ in ranked(self.classes, served, size))
            unfamiliar = familiar < self._fit.unfamiliar_below
        return Prediction(
            classes=self.classes,
            served=served,
            raw=raw,
            zero_shot=zero_shot,
            logit_range=LogitRange(*ranges),
            calibration=self.calibration,
            fitted=self.fitted,
            prediction_set=chosen,
            unfamiliar=unfamiliar,
            familiarity=familiar,
        )


def default_classifier(backbone: Backbone, adapter: Adapter) -> Classifier:
    """The classifier for an adapter's own classes, tried once, so that an adapter that cannot work fails now."""
    blank = np.zeros((1, *backbone.preprocess.size, 3), dtype=np.uint8)
    try:
        classifier = Classifier(backbone, adapter, Query())
        (trial,) = classifier.predict(Embedded(torch.ones(1, backbone.size), lambda: blank))
        if isinstance(trial, Prediction):
            return classifier
        cause = "no finite scores"
    except (KeyError, RuntimeError) as error:
        cause = repr(error)[:200]
    raise AdapterError(f"The weights of adapter {adapter.name!r} do not work ({cause}). Train it again.")


def _task(backbone: Backbone, adapter: Adapter | None, query: Query) -> tuple[Task, Tensor | None]:
    """The classes to score, and which of them were asked for (None: all, in their order)."""
    if adapter is None:
        if query.classes is None:
            raise InvalidClasses("zero-shot has no classes of its own. Give two or more: classes=cat,dog.")
        return Task.of(backbone, query.classes, query.templates or DEFAULT_TEMPLATES), None
    task = adapter.task(backbone)
    if query.templates and query.templates != task.templates:
        raise Unsupported(
            f"Adapter {adapter.name!r} was trained with {listed(task.templates)}. Leave templates out."
        )
    if query.classes is None or query.classes == task.classes:
        return task, None
    check_classes(query.classes, task.templates)
    position = {class_key(name): index for index, name in enumerate(task.classes)}
    unseen = [name for name in query.classes if class_key(name) not in position]
    if not unseen:
        return task, torch.tensor([position[class_key(name)] for name in query.classes])
    if not METHODS[adapter.card.recipe.method].unseen_classes:
        raise UnknownClasses(
            f"Adapter {adapter.name!r} cannot score {listed(unseen)}: it knows {listed(task.classes)}. "
            "Use model=zero-shot for other classes."
        )
    return Task.of(backbone, query.classes, task.templates), None


def _calibration(adapter: Adapter | None, query: Query) -> str:
    """The calibration that is really applied."""
    if query.tuning:
        return query.calibration or "sals"
    if adapter is None:
        return ZERO_SHOT
    if query.calibration == "none" and adapter.card.recipe.loss == "zs-norm":
        return "sals"  # the loss never sees the scale of l, so the model's output is S(l, z)
    return query.calibration or "sals-fitted"
