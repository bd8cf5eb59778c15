"""Properties of the orders of mixes and buckets, on seeded random datasets."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import framefeed as ff
from framefeed.loading.order.ordering import step_places
from framefeed.loading.order.steps import Place
from tests.loading.mixing.planning import SIZES, Imagined, Plan

BUCKETS = ff.Buckets(SIZES, [1, 4, 9])


def random_mix(rng):
    """A mix whose first source is a mix, and the share that each innermost dataset should have."""
    a, b, c, d = (Imagined(name, int(rng.integers(1, 40))) for name in "abcd")
    inner, outer = rng.dirichlet([1, 1]), rng.dirichlet([1, 1, 1])
    data = ff.mix([ff.mix([a, b], inner), c, d], 5 * outer, length=int(rng.integers(1, 90)))
    return data, dict(zip((a, b, c, d), [*(outer[0] * inner), *outer[1:]], strict=True))


@pytest.mark.parametrize("seed", range(24))
def test_shares_hold_in_every_epoch_and_no_sample_comes_early(seed):
    data, shares = random_mix(np.random.default_rng(seed))
    buckets = BUCKETS if seed % 2 else None
    plan, history = Plan(data, buckets, seed=seed, shuffle=seed % 3 > 0, batch_size=3), []
    for _ in range(8):
        keys = plan.epoch_keys()
        history += keys
        assert len(keys) == len(data)
        counts = Counter(key[0] for key in keys)
        for source, share in shares.items():
            assert abs(counts[source.name] - share * len(data)) < 1
            times = Counter(history)
            assert np.ptp([times[sample.key] for sample in source]) <= 1
        assert abs(counts["a"] + counts["b"] - sum([*shares.values()][:2]) * len(data)) < 1
    for source in () if buckets else shares:
        own = [key for key in history if key[0] == source.name]
        rounds = [own[at : at + len(source)] for at in range(0, len(own), len(source))]
        assert all(len(set(each)) == len(each) for each in rounds)


def test_a_share_below_one_sample_adds_up_over_the_epochs():
    plan = Plan(ff.mix([Imagined("a", 9), Imagined("b", 9)], [0.97, 0.03], length=10))
    assert 58 <= sum(key[0] == "b" for _ in range(200) for key in plan.epoch_keys()) <= 62


def test_a_late_epoch_goes_on_where_the_one_before_it_stopped():
    plan = Plan(ff.mix([Imagined("a", 7), Imagined("b", 5)], [1, 2], length=4))
    plan.place = Place(65_530, 0)
    times = Counter(key for _ in range(12) for key in plan.epoch_keys())
    assert np.ptp([times[f"b/{n}"] for n in range(5)]) <= 2 and times.total() == 48


def test_sources_are_spread_over_the_epoch_and_shuffled_by_the_seed():
    data = ff.mix([Imagined("a", 300), Imagined("b", 100)])
    keys = Plan(data).epoch_keys()

    assert sorted(keys) == sorted(sample.key for sample in data.samples)
    assert all(8 <= sum(k[0] == "b" for k in keys[at : at + 40]) <= 12 for at in range(0, 400, 40))
    assert keys == [sample.key for sample in data] != Plan(data, seed=1).epoch_keys()
    assert Plan(data, shuffle=False).epoch_keys()[:4] == ["a/0", "a/1", "b/0", "a/2"]


@pytest.mark.parametrize("seed", range(30))
def test_resuming_again_and_again_in_other_jobs_gives_exactly_what_was_left(seed):
    rng = np.random.default_rng(seed)
    data = Imagined("a", 70) if seed % 5 == 4 else random_mix(rng)[0]
    budget = 9 * 64 * 64 * 2 if seed % 3 == 1 else None
    buckets = ff.Buckets(SIZES, [1, 4, 9], pixels_per_batch=budget) if seed % 3 else None
    whole, plan, draws = Plan(data, buckets, seed=seed), Plan(data, buckets, seed=seed), []
    while plan.steps_left():
        draws += plan.draws(min(int(rng.integers(1, 4)), plan.steps_left()))
        world_size, batch_size = rng.integers(1, 5, 2).tolist()
        plan = Plan(data, buckets, world_size=world_size, batch_size=batch_size, state=plan.state())

    assert sorted(draws) == sorted(whole.draws()) and len(set(draws)) == len(data)
    assert plan.draws() == [] and sorted(plan.draws()) == sorted(whole.draws())


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("dealing", ["cards", "blocks", "once"])
def test_ranks_take_each_step_together_in_one_bucket(dealing, drop_last):
    data = Imagined("a", 200)
    options = {"world_size": 3, "batch_size": 4, "dealing": dealing, "drop_last": drop_last}
    plan, seen = Plan(data, BUCKETS, **options), []
    place_of = step_places(plan.orders[0], 0)
    for number in range(plan.steps_left()):
        assert place_of(number).position == plan.place.position
        resumed, steps = Plan(data, BUCKETS, state=plan.state(), **options), plan.step()
        assert resumed.step() == steps and plan.orders[0].step(place_of(number)) == steps[0]
        indices = [draw.sample_index for step in steps for draw in step.draws]
        lengths = {max(n for n in (1, 4, 9) if n <= data.frames[at]) for at in indices}
        assert len(lengths) == len({tuple(data.sizes[at]) for at in indices}) == 1
        assert all(len(s.draws) == 4 if drop_last else 1 <= len(s.draws) <= 4 for s in steps)
        repeats = [each for step in steps for each in step.is_repeat]
        seen += (at for at, is_repeat in zip(indices, repeats, strict=True) if not is_repeat)

    assert not plan.steps_left() and len(set(seen)) == len(seen)
    assert 200 - 9 * 12 < len(seen) < 200 if drop_last else len(seen) == 200


@pytest.mark.parametrize(
    ("batch_size", "sizes"), [(1, {1: 27, 4: 6, 9: 3}), (5, {1: 5, 4: 5, 9: 3})]
)
def test_a_batch_holds_what_fits_the_budget(batch_size, sizes):
    data = Imagined("a", 300)
    buckets = ff.Buckets([(64, 64)], [1, 4, 9], pixels_per_batch=27 * 64 * 64 + 5)
    plan, found = Plan(data, buckets, batch_size=batch_size, drop_last=True), set()
    while plan.steps_left():
        (step,) = plan.step()
        frames = max(n for n in sizes if n <= data.frames[step.draws[0].sample_index])
        found.add((frames, len(step.draws)))
    assert found == set(sizes.items())


def test_substitutes_are_all_the_others_of_the_source_and_bucket():
    a, b = Imagined("a", 60), Imagined("b", 60)
    plan = Plan(ff.mix([a, b]), ff.Buckets(SIZES, [1]))
    for draw in plan.draws(20):
        source, own = divmod(draw.sample_index, 60)
        sizes = (a, b)[source].sizes
        alike = {60 * source + at for at in range(60) if (sizes[at] == sizes[own]).all()}
        found = [each.sample_index for each in plan.orders[0].substitutes(draw)]
        assert sorted(found) == sorted(alike - {draw.sample_index})


A, B = Imagined("a", 30), Imagined("b", 20)
SWAPPED = A.select([1, 0, *range(2, 30)])


@pytest.mark.parametrize(
    ("data", "buckets", "reason"),
    [
        (ff.mix([A, B], [1, 1]), BUCKETS, r"weights \[0.7, 0.3\].*\[0.5, 0.5\]"),
        (ff.mix([A, B], [7, 3], length=9), BUCKETS, "length=50"),
        (ff.mix([A, B], [7, 3]), ff.Buckets(SIZES[:2], [1, 4, 9]), "buckets with sizes"),
        (ff.mix([A, B], [7, 3]), ff.Buckets(SIZES, [1, 4]), r"frames=\[1, 4, 9\]"),
        (ff.mix([A, B], [7, 3]), None, "with buckets, but"),
        (ff.mix([B, A], [7, 3]), BUCKETS, "changed order"),
        (ff.mix([A, A], [7, 3]), BUCKETS, "50 samples"),
        (A, None, "neither a mix nor buckets"),
    ],
)
def test_a_state_is_refused_with_the_reason(data, buckets, reason):
    state = Plan(ff.mix([A, B], [0.7, 0.3]), BUCKETS).state()
    assert Plan(ff.mix([A, B], [7, 3]), BUCKETS, state=state).state() == state
    with pytest.raises(ff.FramefeedError, match=reason):
        Plan(data, buckets, state=state)


def test_other_weights_inside_a_nested_mix_are_refused():
    state = Plan(ff.mix([ff.mix([A, B], [1, 2])])).state()
    with pytest.raises(ff.OptionError, match="other weights"):
        Plan(ff.mix([ff.mix([A, B], [2, 1])]), state=state)


@pytest.mark.parametrize("wrap", [lambda each: each, list, lambda each: ff.mix([B, each])])
def test_two_swapped_samples_are_noticed(wrap):
    plan = Plan(wrap(A))
    plan.draws(3)
    assert Plan(wrap(A.select(range(30))), state=plan.state()).place == plan.place
    with pytest.raises(ff.DatasetError, match="changed order"):
        Plan(wrap(SWAPPED), state=plan.state())


@pytest.mark.parametrize("folder", ["/mnt/new", "new", "https://localhost/new"])
def test_a_dataset_whose_keys_are_its_paths_may_move(folder):
    def listed(folder, names):
        return [ff.Sample(f"{folder}/{name}.mp4", key=f"{folder}/{name}.mp4") for name in names]

    plan = Plan(listed("/mnt/old", "abc"))
    plan.draws(1)
    assert Plan(listed(folder, "abc"), state=plan.state()).place == plan.place
    with pytest.raises(ff.DatasetError, match="changed order"):
        Plan(listed(folder, "acb"), state=plan.state())


def test_a_swap_that_the_probes_miss_is_noticed(monkeypatch):
    monkeypatch.setattr("framefeed.loading.order.ordering.PROBES", 3)
    swapped = [0, 2, 1, *range(3, 30)]
    for wrap in (A.select, lambda positions: [A[at] for at in positions]):
        plan = Plan(wrap(range(30)))
        plan.draws(3)
        with pytest.raises(ff.DatasetError, match="changed order"):
            Plan(wrap(swapped), state=plan.state())


@pytest.mark.parametrize("taken", [[1], [99] + [0] * 8, ["1"] * 9, 3, [-1, 3] + [0] * 7])
def test_impossible_counts_are_refused(taken):
    plan = Plan(A, BUCKETS)
    plan.draws(2)
    with pytest.raises(ff.OptionError, match=r"impossible|'taken'"):
        Plan(A, BUCKETS, state=plan.state() | {"taken": taken})


def test_the_state_of_a_thousand_sources_is_small():
    assert len(json.dumps(Plan(ff.mix([B[:2]] * 1000)).state())) < 500


def test_a_state_of_version_2_means_what_it_always_did():
    state = json.loads(Path(__file__).with_name("state-v2.json").read_text())
    data = ff.mix([Imagined("a", 5), Imagined("b", 3)], [1, 2])
    plan = Plan(data, ff.Buckets(SIZES, [1, 4]), batch_size=2, state=state)

    assert plan.state() == state
    draws = [(draw.sample_index, draw.seed % 1000) for draw in plan.draws()]
    assert draws == [(3, 403), (7, 33), (6, 631), (3, 482)]
