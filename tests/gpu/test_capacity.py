"""Choosing how many trials a GPU runs at once."""

from types import SimpleNamespace

import pytest
import torch
from helpers import tiny_spec

from amc.system import device as timing
from amc.training.gpu.fast_path import FastPath
from amc.workers import packing
from amc.workers.readiness import check_capture
from bench.stand_in.cuda import Stream
from tune.execution import capacity as measuring
from tune.execution.capacity import best_lane_count, measure_capacity


class SimulatedGPU:
    """A clock, and a device that overlaps up to `width` streams. The host takes 5 µs to queue a step."""

    def __init__(self, step_seconds, width):
        self.now, self._step_seconds = 0.0, step_seconds
        self._units, self._streams = [0.0] * width, {}

    def launch(self):
        self.now += 5e-6
        stream, unit = torch.cuda.current_stream(), min(range(len(self._units)), key=self._units.__getitem__)
        start = max(self.now, self._units[unit], self._streams.get(stream, 0))
        self._units[unit] = self._streams[stream] = start + self._step_seconds

    def event(self, stream):
        done = self._streams.get(stream, 0)
        return SimpleNamespace(query=lambda: self.now >= done)

    def sleep(self, seconds):
        self.now += seconds

    def synchronize(self, *_):
        self.now = max(self.now, *self._units)


@pytest.mark.parametrize(("ms", "best"), [(0.1, 2), (0.2, 1), (0.4, 4), (0.6, 8), (1, 1), (3, 16), (5, 32), (5, 4)])
def test_the_best_number_of_lanes_is_found_however_quick_a_step(ms, best, gpu, monkeypatch):
    check_capture(gpu.device)
    device = SimulatedGPU(ms / 1e3, best)
    clock = SimpleNamespace(perf_counter=lambda: device.now, monotonic=lambda: 0, sleep=device.sleep)
    for module in (timing, packing):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(FastPath, "step", lambda *_: device.launch())
    monkeypatch.setattr(Stream, "record_event", lambda stream: device.event(stream))
    monkeypatch.setattr(torch.cuda, "synchronize", device.synchronize)
    monkeypatch.setattr(measuring, "_scoring_speeds", lambda *_: (1, 1))
    monkeypatch.setattr(measuring, "_memory_to_double", lambda _: True)
    capacity = measure_capacity(tiny_spec(batch_size=2, patience=1), None, False, 1, gpu)
    assert capacity.lanes == best
    assert capacity.train_speed == pytest.approx(2 / (ms / 1e3), rel=0.1)


def test_lanes_double_while_that_pays_and_fits():
    def saturating(lanes):
        return 100.0 * min(lanes, 8.5)

    assert best_lane_count(saturating, lambda: True) == (8, 800)
    assert best_lane_count(saturating, iter([True, False]).__next__) == (2, 200)
    assert best_lane_count(lambda lanes: 0 if lanes > 4 else lanes, lambda: True) == (4, 4)
    assert best_lane_count(float, lambda: True) == (32, 32)


@pytest.mark.parametrize("device", ["feed", "gpu"])
def test_calibration_measures_a_packed_device(device, request):
    capacity = measure_capacity(tiny_spec(), 3, True, 1, request.getfixturevalue(device))
    assert capacity.lanes == 3
    assert all(0 < speed < 1e9 for speed in (capacity.train_speed, capacity.val_speed, capacity.score_speed))
    assert (capacity.val_speed == capacity.score_speed) == (device == "feed")
