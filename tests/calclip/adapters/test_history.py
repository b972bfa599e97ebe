"""Random sequences of commands, each of which is also killed, and meets a full disk, at every one of its writes."""

import errno
import os
import random
import shutil
import stat
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

import pytest

import calclip
from calclip.adapters.history import History
from calclip.adapters.store import Origin, load_adapter, load_version, save_adapter
from calclip.errors import AdapterError

FORMAT_1 = Path(__file__).parents[1] / "saved" / "format-1-calibrated"


@dataclass(frozen=True)
class Expected:
    """What a folder should hold, worked out apart from the product."""

    content: dict  # each version's card and tensors, oldest first
    promoted: tuple  # the served one last

    def saved(self, adapter, promote):
        added = replace(self, content=self.content | {adapter.version: content(adapter)})
        return added.serving(adapter.version) if promote else added

    def serving(self, version):
        return replace(self, promoted=(*(one for one in self.promoted if one != version), version))

    def pruned(self, keep):
        kept = {*list(self.content)[::-1][:keep], *self.promoted[-2:]}
        return Expected(
            {version: one for version, one in self.content.items() if version in kept},
            tuple(version for version in self.promoted if version in kept),
        )


def content(adapter):
    return adapter.card, adapter.serialised_tensors()


def found_in(folder):
    history = History.read(folder)
    served = [load_adapter(folder).version] if history.served else []
    return Expected({v: content(load_version(folder, v)) for v in history.cards}, (*history.before, *served))


def draw(rng, folder, state, probe):
    """A command that takes the folder, and what it should leave."""
    allowed = {"train": True, "calibrate": state.content, "promote": state.content}
    allowed |= {"rollback": state.promoted[1:], "prune": state.promoted}
    match kind := rng.choice([kind for kind, possible in allowed.items() if possible]):
        case "promote":
            version = rng.choice(list(state.content))
            return partial(calclip.promote, version=version), state.serving(version)
        case "rollback":
            return calclip.rollback, replace(state, promoted=state.promoted[:-1])
        case "prune":
            return partial(calclip.prune, keep=(keep := rng.randrange(3))), state.pruned(keep)
        case "train":  # from few enough that some come twice
            new = replace(probe, known=probe.known + rng.randrange(8))
        case "calibrate":  # another card for the same weights
            old = load_version(folder, rng.choice(list(state.content)))
            new = replace(old, card=old.card.model_copy(update={"calibrated_on": str(rng.random())}))
    promote = rng.random() < 0.7
    save = partial(save_adapter, new, origin=Origin(kind), promote=lambda _: promote)
    return save, state.saved(new, promote)


def run(command, folder, before_each_write):
    def watched(real):
        return lambda *arguments, **options: (before_each_write(), real(*arguments, **options))[1]

    def sync(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            before_each_write()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", sync)
        for step in ("replace", "unlink"):
            patch.setattr(Path, step, watched(getattr(Path, step)))
        command(folder)


def endings(command, folder, spare):
    """The folder as the command leaves it, and as a kill or a full disk at each write would."""
    whole, broken = shutil.copytree(folder, spare()), []
    run(command, whole, lambda: broken.append(shutil.copytree(whole, spare())))
    for room in range(len(broken)):

        def write(left=iter(range(room))):  # noqa: B008
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        broken.append(shutil.copytree(folder, spare()))
        with pytest.raises(AdapterError, match="No space left"):
            run(command, broken[-1], write)
    return whole, broken


@pytest.mark.parametrize("seed", range(8))
def test_no_version_is_lost_unless_it_is_pruned(probe, tmp_path, seed):
    rng, folder, numbers = random.Random(seed), tmp_path / "start", count()
    shutil.copytree(FORMAT_1, folder) if seed % 2 else folder.mkdir()
    state = found_in(folder)
    for _ in range(20):
        command, after = draw(rng, folder, state, probe)
        whole, broken = endings(command, folder, lambda: tmp_path / str(next(numbers)))
        found = found_in(whole)
        assert (found, list(found.content)) == (after, list(after.content))
        for cut in map(found_in, broken):
            assert state.content.keys() & after.content.keys() <= cut.content.keys()
            assert all(one == (state.content | after.content)[name] for name, one in cut.content.items())
            assert cut.promoted[-2:] in (state.promoted[-2:], after.promoted[-2:])
        folder = rng.choice(broken) if broken and rng.random() < 0.4 else whole
        state = found_in(folder)
        for other in set(tmp_path.iterdir()) - {folder}:
            shutil.rmtree(other)
