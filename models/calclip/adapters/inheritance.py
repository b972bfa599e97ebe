"""What training again takes over from the version before, and what it must not lose in silence."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from calclip.adapters.card import Card
from calclip.adapters.history import History
from calclip.adapters.store import open_card
from calclip.errors import InvalidData, listed
from calclip.methods.recipe import Recipe
from calclip.methods.registry import method_named
from calclip.names import class_key

log = logging.getLogger(__name__)

# Each is true of a card that has the part. They belong to the weights, so new weights cannot take them over.
FITTED_PARTS: dict[str, Callable[[Card], object]] = {
    "the fitted confidence": lambda card: card.calibration,
    "the class offsets, confidence, cut-offs and any certificate that `calibrate` fitted": lambda card: (
        card.calibration and card.calibration.correction.offsets
    ),
}


def predecessor(history: History) -> Card | None:
    """The served version's card, or the newest where none is served or its card is damaged."""
    for version in filter(None, (history.served, *reversed(history.cards))):
        try:
            return open_card(history.folder, history.cards[version])
        except (ValueError, LookupError, TypeError) as error:
            log.warning("Nothing is taken over from version %s, which is damaged (%s).", version, error)
    return None


def inherited_recipe(earlier: Recipe, given: Mapping[str, Any]) -> Recipe:
    """An option that the earlier card does not hold, being newer than it, takes today's default."""
    kept = earlier.model_dump(exclude_unset=True, exclude=set(given))
    chosen = Recipe.of(**kept | dict(given))
    stale = {"penalty_weight"} if chosen.loss != earlier.loss else set()
    if chosen.method != earlier.method:  # one method's schedule is no guide to another's
        stale |= {*earlier.special(), *(() if method_named(chosen.method).trained else ("loss",))}
    kept = {name: value for name, value in kept.items() if name not in stale}
    if unusual := [f"{name}={value!r}" for name, value in kept.items() if value != getattr(Recipe(), name)]:
        log.warning("Keeping the earlier version's %s. --no-inherit gives the defaults.", ", ".join(unusual))
    return Recipe.of(**kept | dict(given))


def check_classes_kept(earlier: Card, classes: Sequence[str], source: str) -> None:
    kept = set(map(class_key, classes))
    if lost := [name for name in earlier.classes if class_key(name) not in kept]:
        raise InvalidData(
            f"{source} has no images of {listed(lost)}, which the adapter knows. "
            "Add some, or give --drop-classes to train without them."
        )


def dropped_parts(earlier: Card, later: Card) -> list[str]:
    return [part for part, has in FITTED_PARTS.items() if has(earlier) and not has(later)]
