"""How often an interval holds the truth, by simulation."""

import numpy as np
import pytest

from tune.analysis.intervals import Estimate, Sample


def coverage(recordings, accuracy, spread, *, equal=True, grouped=True):
    """Each test recording has an accuracy of its own, from a beta distribution, and three seeds meet them all."""
    rng, held, widths = np.random.default_rng(0), 0, []
    for _ in range(600):
        sizes = np.full(recordings, 60) if equal else rng.integers(10, 200, recordings)
        groups = np.repeat(np.arange(recordings), sizes)
        own = rng.beta(accuracy / spread, (1 - accuracy) / spread, recordings)[groups]
        hits = (rng.random((3, len(groups))) < own).astype(float)
        found = Estimate.of(hits, 0.95, Sample.of(groups if grouped else np.arange(len(groups)), 0 * groups))
        held += found.low <= accuracy <= found.high
        widths.append(found.high - found.low)
    return held / 600, np.mean(widths)


@pytest.mark.parametrize("equal", [True, False])
@pytest.mark.parametrize(("accuracy", "spread"), [(0.6, 0.1), (0.8, 0.5), (0.9, 0.3), (0.9, 2)])
def test_intervals_over_eight_recordings_hold_the_truth_95_times_in_100(accuracy, spread, equal):
    held, width = coverage(8, accuracy, spread, equal=equal)
    assert held >= 0.93 and width < 0.6  # The simulation's own error is 0.01.


def test_counting_frames_would_not_and_many_recordings_give_no_wider_an_interval_than_needed():
    assert coverage(8, 0.8, 0.5, grouped=False)[0] < 0.5
    assert 0.93 <= coverage(100, 0.8, 0.5)[0] <= 0.975


def test_unbalanced_classes_weigh_equally():
    labels = np.repeat([0, 1], [95, 5])
    hits = np.tile(labels == 0, (2, 1)).astype(float)
    assert Estimate.of(hits, 0.95, Sample.of(np.arange(100), labels)).mean == pytest.approx(0.5)
