from types import SimpleNamespace

import pytest
import torch

from calclip.errors import AdapterError
from calclip.methods.descent import Schedule, descend
from calclip.methods.recipe import Recipe


class Images(SimpleNamespace):
    def __len__(self):
        return self.count


def batches(count, views=1, **options):
    """The rows of each step, and where a constant gradient of 1 leaves a weight that starts at 0."""
    weight, seen = torch.zeros(1), []

    def objective(rows):
        seen.append(rows.tolist())
        return weight.sum()

    support = Images(count=count, row_labels=torch.zeros(count * views))
    descend([weight], objective, support, Schedule(), Recipe(**options))
    return seen, weight.item()


def test_the_first_epoch_warms_up_and_the_rate_falls_on_a_cosine_with_momentum():
    with torch.no_grad():
        _, weight = batches(10, epochs=3)
    assert weight == pytest.approx(-(1e-5 * 1 + 0.075 * 1.9 + 0.025 * 2.71))


def test_an_epoch_counts_images_and_draws_from_all_their_views():
    seen, _ = batches(600, views=20, epochs=5)
    assert [len(rows) for rows in seen] == [256] * 10
    assert max(map(max, seen)) > 11_000


@pytest.mark.parametrize("count", [100, 2000, 20_000])
def test_the_default_run_is_as_long_for_any_number_of_images(count):
    assert 300 <= len(batches(count)[0]) < 310


def test_the_seed_sets_the_order():
    assert batches(20, epochs=2) == batches(20, epochs=2) != batches(20, epochs=2, seed=1)


def test_the_adapters_rate_grows_with_the_classes_within_bounds():
    schedule = Schedule(rate_follows_classes=True)
    rates = [schedule.for_classes(classes).rate for classes in (2, 10, 40, 1000, 10_000)]
    assert rates == pytest.approx([0.1, 0.1, 0.2, 1, 1])
    assert Schedule().for_classes(1000).rate == 0.1


def test_divergence_is_an_error():
    with pytest.raises(AdapterError, match="lower --learning-rate"):
        batches(10, epochs=20, learning_rate=1e38)
