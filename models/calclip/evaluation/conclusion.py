"""Can I ship this? A verdict on the error among decided images, and what qualifies it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from calclip.calibration.decision import Mask
from calclip.choices import NONE
from calclip.errors import listed
from calclip.evaluation.result import Result
from calclip.evaluation.tradeoff import Point, interval

Verdict = Literal["pass", "fail", "unclear"]


@dataclass(frozen=True)
class Conclusion:
    verdict: Verdict
    headline: str
    summary: str
    notes: tuple[str, ...]


def conclude(result: Result, fresh: Mask) -> Conclusion:
    """`fresh` marks the images that the adapter has not seen. A pass must hold on them alone, too."""
    notes = (*_seen(fresh), *_recalls(result), *_strangers(result), *_promise(result))
    return Conclusion(*_verdict(result, fresh), _summary(result), notes)


def _verdict(result: Result, fresh: Mask) -> tuple[Verdict, str]:
    limit, (low, high) = result.max_error, result.point.error_interval
    error = "the error among decided images" if result.rule else "the error among its sure answers"
    if not result.samples:
        return "unclear", "Strangers alone show how many get through, and not the error on your traffic."
    if low > limit:
        return "fail", f"Not ready: {error} is over {_rate(limit)}."
    if lost := [name for name, least, kept, count in _kept(result) if interval(kept, count)[1] < least]:
        return "fail", f"Not ready: too many images of {listed(lost)} are decided wrongly."
    if result.point.error is None:
        return "unclear", f"Not shown: no image was sure enough for an error of {_rate(limit)}."
    if high > limit:
        return "unclear", f"Not shown: {error} may be under or over {_rate(limit)}."
    if Point.of(result.served, result.decided & fresh).error_interval[1] > limit:
        return "unclear", "Not shown: the adapter has seen too many of these images."
    if short := [name for name, least, kept, count in _kept(result) if kept < least * count]:
        return "unclear", f"Not shown: too many images of {listed(short)} may be decided wrongly."
    return "pass", f"Ready for traffic like this: {error} is within {_rate(limit)}."


def _summary(result: Result) -> str:
    point, served = result.point, result.served
    images, decided = len(served.labels), point.accepted + point.rejected
    verb = "decides" if result.rule else f"is at least {_rate(1 - result.max_error)} sure of"
    text = f"It {verb} {decided:,} of {images:,} images ({point.decided:.1%})"
    if point.error is not None:
        text += f", and is wrong on {_share(point.wrong, decided)}"
    if result.rule and decided:
        return f"{text}. The other {images - decided:,} go to review."
    return f"{text}. Acting on every answer would be wrong on {_share(int(served.wrong.sum()), images)}."


def _seen(fresh: Mask) -> Iterator[str]:
    if seen := int((~fresh).sum()):
        yield f"The adapter was trained or calibrated on {seen:,} of these images, which flatters it."


def _kept(result: Result) -> Iterator[tuple[str, float, int, int]]:
    """Each class that has a least recall, with that, its images that are not decided wrongly, and all its images."""
    if result.rule and (adapter := result.classifier.adapter):
        card, served, columns = adapter.card, result.served, result.classifier.columns
        asked = np.arange(len(card.classes)) if columns is None else columns.numpy()
        for label, least in card.recipe.guarded(card.classes).items():
            own = ~served.stranger & (asked[served.labels] == label)
            yield (
                card.classes[label],
                least,
                int((own & ~(served.decided & served.wrong)).sum()),
                int(own.sum()),
            )


def _recalls(result: Result) -> Iterator[str]:
    for name, least, kept, count in _kept(result):
        found = f"It is right on, or sends to review, {_share(kept, count)}." if count else "None is here."
        yield f"The images of {listed([name])} have a least recall of {_rate(least)}. {found}"


def _strangers(result: Result) -> Iterator[str]:
    served, triage = result.served, result.classifier.triage
    if not result.strangers:
        yield f"No image is labelled {NONE}, so this says nothing of images that are of no class."
        return
    count, decided = len(result.strangers), result.decided & served.stranger
    expected = f", where the model expects {_rate(triage.share)}" if triage else ""
    yield (
        f"Strangers are {served.stranger.mean():.1%} of these images{expected}. Of those {count:,}, it "
        f"rejects {(decided & ~served.wrong).sum():,} and accepts {_share(int(served.wrong[decided].sum()), count)}."
    )


def _promise(result: Result) -> Iterator[str]:
    classifier, adapter = result.classifier, result.classifier.adapter
    if result.rule:
        if result.rule.certified:
            yield "Its error rate is certified, for traffic like the images that it was calibrated on."
        else:
            yield "Its error rate is an estimate. `calclip calibrate` on labelled traffic can certify it."
    elif len(classifier.views) > 1:
        yield "With tuning, replies have no decision and no none_of_these."
    elif not adapter:
        yield "Zero-shot replies have no decision. For one, `calclip train` an adapter on a few images a class."
    elif not classifier.own_classes:
        yield "Replies have no decision for classes that the adapter was not trained on."
    elif not adapter.card.detector:
        yield "This adapter is older than decision and none_of_these. Train or calibrate it again to get them."
    else:
        yield "This adapter had too few images to fit a decision. Add some, or run `calclip calibrate`."


def _share(hits: int, trials: int) -> str:
    low, high = interval(hits, trials)
    return f"{hits:,} of them ({hits / trials:.1%}, with a 95% interval of {low:.1%} to {high:.1%})"


def _rate(share: float) -> str:
    return f"{100 * share:g}%"
