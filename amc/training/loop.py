"""The one training loop. It advances a step at a time, so that one thread can drive many of them."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from dataclasses import replace
from enum import Enum, auto

import numpy as np
import torch

from amc.data.batches import Batch, Feed, epoch_order
from amc.data.dataset import Dataset
from amc.data.source import Ids
from amc.data.splits.balance import equalised, unbalanced
from amc.errors import UserError
from amc.evaluation.metrics import Scores, confusion_matrix
from amc.models.base import Config
from amc.models.classifier import Classifier
from amc.models.own import remember
from amc.system.memory import keep_freed_memory
from amc.training.averaging import Average
from amc.training.checkpoint import Checkpoint, State, Tensors
from amc.training.gpu.fast_path import FastPath
from amc.training.gpu.lane import Lane
from amc.training.optimizers.clock import Clock
from amc.training.peers import ALONE, PEER_TIMEOUT, PeerLostError, Peers
from amc.training.report import Evaluation, Outcome, Report, best_of
from amc.training.spec import TrainingSpec
from amc.training.step import Step, learning_rate
from amc.training.validation import Validation

_CONFER_STEPS = 4
QUEUED_STEPS = 4
"""How far the host runs ahead of a lane: enough to keep it busy. A full launch queue would hold up all lanes."""
IDLE_SECONDS = 1e-4
"""How long a driver of trainings should sleep when all of them wait."""


class Tick(Enum):
    WORKED = auto()
    WAITING = auto()
    """For the device or the disk."""
    ENDED = auto()


class DivergedError(UserError):
    pass


def training_pool(dataset: Dataset, train: Ids, min_train_snr: float | None) -> Ids:
    """The training frames that `min_train_snr` leaves."""
    if not len(pool := train if min_train_snr is None else train[dataset.snrs[train] >= min_train_snr]):
        raise UserError(f"min_train_snr={min_train_snr:g} leaves no training frames in {dataset.name}.")
    return pool


def check_trainable(config: Config, dataset: Dataset, train: Ids, workers: int) -> None:
    training_pool(dataset, train, config.min_train_snr)
    if config.batch_size < 2 * workers:
        raise UserError(f"batch_size={config.batch_size} leaves under two frames for each of {workers} workers.")


def untrained(spec: TrainingSpec, dataset: Dataset) -> Classifier:
    if spec.code is not None:
        remember(spec.code)
    return Classifier(spec.model, spec.config, dataset.length, dataset.classes)


class Training:
    """Continues from `checkpoint` if that exists. It sees no test frame."""

    def __init__(
        self, spec: TrainingSpec, feed: Feed, lane: Lane, checkpoint: Checkpoint | None = None, *, peers: Peers = ALONE
    ) -> None:
        keep_freed_memory()
        self.spec, self.feed, self.lane, self._checkpoint, self._peers = spec, feed, lane, checkpoint, peers
        self._began = self._saved_at = time.monotonic()
        dataset, parts = feed.dataset, feed.split(spec.split)
        pool = training_pool(dataset, parts["train"], spec.config["min_train_snr"])
        self._pool, self._class_weights = equalised(pool, dataset.labels)
        self.epoch_frames = spec.epoch_frames or len(parts["train"])
        self.steps_per_epoch = -(-self.epoch_frames // spec.config["batch_size"])
        # The clock may end an epoch anywhere, so under it the frames are drawn a pass at a time.
        whole_pass = -(-len(self._pool) // spec.config["batch_size"]) * spec.config["batch_size"]
        self._stretch = min(self.epoch_frames, whole_pass) if spec.allowance else self.epoch_frames
        self._stretch_steps = -(-self._stretch // spec.config["batch_size"])
        self.steps_done = self.inherited_frames = 0
        self.waiting_seconds = 0.0
        """For frames and checkpoints, since it was last started."""
        self.history: list[Evaluation] = []
        self.best_weights: Tensors = {}
        self._stop_asked = self._stopping = self._stepped = self._out_of_time = self._gave_up = False
        self._queued: deque[Callable[[], bool]] = deque()
        self._saving: Future[None] | None = None
        with lane.active():
            lane.seed(spec.seed, "weights")
            self.classifier = untrained(spec, dataset).to(lane.device)
            state = checkpoint.load() if checkpoint else None
            if not state:
                self._inherit()
            self.step = Step(self.classifier, lane.device, peers, spec)
            self._average = Average(self.classifier, lane.device)
            val = spec.scored(parts["val"], dataset)[peers.share]
            self.validation = Validation(self._average.classifier, feed, val, bfloat16=self.step.bfloat16)
            self.path = FastPath(spec, lane, self.step, self.validation)
            if state:
                self._restore(state)
        self._clock = spec.allowance and Clock(
            spec.allowance,
            len(val) * peers.size / spec.config["batch_size"],
            state.seconds if state else 0,
            len(self.history) / spec.epochs,
        )
        self._ticks = self._run()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def frames_done(self) -> int:
        stretches, steps = divmod(self.steps_done, self._stretch_steps)
        return stretches * self._stretch + steps * self.classifier.config.batch_size

    @property
    def _position(self) -> float:
        """In the schedule, in steps. The clock may put it ahead of those that were taken."""
        return max(self.steps_done, self._clock.share * self.spec.epochs * self.steps_per_epoch if self._clock else 0)

    @property
    def finished(self) -> bool:
        epochs, patience = len(self.history), self.classifier.config.patience
        stalled = bool(patience and epochs) and epochs - best_of(self.history).epoch >= patience
        return epochs >= self.spec.epochs or stalled or self._out_of_time

    def advance(self) -> Tick:
        """Do the next small piece of work, without ever waiting for the device."""
        with self.lane.active():
            return next(self._ticks, Tick.ENDED)

    def run(self, on_progress: Callable[[], None] = lambda: None) -> None:
        """Advance to the end."""
        while (tick := self.advance()) is not Tick.ENDED:
            if tick is Tick.WAITING:
                time.sleep(IDLE_SECONDS)
            else:
                on_progress()

    def progress(self) -> Iterator[int]:
        """Advance to the end, yielding `frames_done`."""
        while self.advance() is not Tick.ENDED:
            yield self.frames_done

    def stop(self, *, save: bool = True) -> None:
        """End within a few steps, with a checkpoint to continue from. One worker's call stops them all."""
        self._stop_asked = True
        if not save:
            self._checkpoint = None

    def report(self, outcome: Outcome | None = None, error: str | None = None) -> Report:
        """Without an `outcome`, that of a training which has ended."""
        return Report(
            outcome=outcome or ("complete" if self.finished else "pruned" if self._gave_up else "interrupted"),
            # The last epoch comes with the end, so that no scheduler stops it before its weights are saved.
            history=self.history[: -1 if outcome == "running" and self.finished else None],
            frames=self.frames_done,
            inherited_frames=self.inherited_frames,
            seconds=self.seconds,
            waiting_seconds=self.waiting_seconds,
            parameters=self.classifier.parameter_count,
            step_mode=self.path.mode if self._stepped else None,
            step_dtype="bfloat16" if self.step.bfloat16 else "float32",
            step_fallback=self.path.fallback,
            error=error,
        )

    def close(self) -> None:
        """Let go of the device's memory at once, once nothing queued can still use it."""
        if self.lane.stream:
            self.lane.stream.synchronize()
        self._ticks.close()
        self.path.close()
        if self._saving:
            self._saving.exception()  # waits

    def _run(self) -> Generator[Tick]:
        while not (self.finished or self._stopping):
            yield from self._train_epoch()
            if not self._stopping:
                yield from self._validate()
        yield from self._save(wait=True)

    def _inherit(self) -> None:
        """If its parent's weights are lost, it starts where the first of its line did."""
        spec, own = self.spec, self._checkpoint
        if spec.parent and own and (parent := replace(own, name=spec.parent).vetted()):
            self.classifier.load_state_dict(parent.tensors["best"])
            self.inherited_frames = parent.inherited_frames + parent.history[-1].frames
        elif spec.init:
            self.classifier.start_from(Classifier.load(spec.init_copy or spec.init))

    def _train_epoch(self) -> Iterator[Tick]:
        config, end = self.classifier.config, (len(self.history) + 1) * self.steps_per_epoch
        seed = self.spec.seed + self.inherited_frames  # It must not repeat its parent's draws.
        for batch in self._batches(seed):
            yield from self._confer()
            if self._stopping:
                return
            self._stepped = True
            lr = learning_rate(config, self._position, self.steps_per_epoch, self.spec.epochs, self.history)
            self.path.step(batch, lr, seed, self.steps_done, self._peers.rank)
            self._average.update(self.steps_done)
            self.steps_done += 1
            yield from self._pace()
            if self._position >= end:
                return

    def _batches(self, seed: int) -> Iterator[Batch]:
        """From `steps_done` on. A training that was stopped in a validation has none left of its epoch."""
        while self.steps_done < (len(self.history) + 1) * self.steps_per_epoch:
            stretch, first = divmod(self.steps_done, self._stretch_steps)
            ids, weights = epoch_order(self._pool, self._stretch, self.classifier.config.batch_size, seed, stretch)
            if self._class_weights is not None:
                weights *= self._class_weights[self.feed.dataset.labels[ids]]
            mine = slice(first, None), self._peers.share
            for block in self._waited_for(self.feed.blocks(ids[mine], weights[mine])):
                yield from block

    def _pace(self) -> Iterator[Tick]:
        """After some work has been queued."""
        self._queued.append(self.lane.mark())
        yield Tick.WORKED
        if len(self._queued) >= QUEUED_STEPS:
            yield from self._await(self._queued.popleft())

    def _await(self, done: Callable[[], bool]) -> Iterator[Tick]:
        """Work on the device. NCCL's own timeout does not cover an exchange within a graph."""
        deadline = time.monotonic() + PEER_TIMEOUT.total_seconds()
        while not done():
            if self._peers.size > 1 and time.monotonic() > deadline:
                raise PeerLostError
            yield Tick.WAITING

    def _waited_for(self, blocks: Iterator[list[Batch]]) -> Iterator[list[Batch]]:
        asked = time.monotonic()
        for block in blocks:
            self.waiting_seconds += time.monotonic() - asked
            yield block
            asked = time.monotonic()

    def _confer(self) -> Iterator[Tick]:
        """Decide whether to stop and whether to save. Workers must decide alike, and at the same step."""
        if self._peers.size == 1 or self.steps_done % _CONFER_STEPS == 0:
            due = self._checkpoint is not None and time.monotonic() - self._saved_at > self._checkpoint.interval
            self._stopping, due = self._peers.any(self._wants_to_stop(), due)
            if self._clock:
                steps, left = 1 if self._peers.size == 1 else _CONFER_STEPS, self.spec.epochs - len(self.history)
                self._clock.stepped(self.seconds, steps, left)
                self._clock.share = self._peers.most(self._clock.share)
            if due and not self._stopping:
                yield from self._save()

    def _wants_to_stop(self) -> bool:
        if self._clock and self._peers.size == 1 and not self.history and self._clock.gives_up(self.seconds):
            self._gave_up = True
            self.stop(save=False)
        return self._stop_asked

    def _validate(self) -> Iterator[Tick]:
        dataset, predicted = self.feed.dataset, [torch.empty(0, dtype=torch.long, device=self.lane.device)]
        before, frames = (self.history[-1].seconds if self.history else 0), self.epoch_frames
        if self._clock:
            frames = max(1, self.frames_done - (self.history[-1].frames if self.history else 0))
        trained = self.seconds - before
        for iq in self.validation.batches():
            if self._wants_to_stop() and self._peers.size == 1:
                self._stopping = True
                return
            predicted.append((logits := self.path.logits(iq)).argmax(1))
            self.step.loss_sum += 0 * logits.amax()  # NaN if the last step diverged, which its own loss cannot show
            yield from self._pace()
        yield from self._await(self.lane.mark())

        epoch = len(self.history) + 1
        loss = self.step.loss_sum.item() * self.classifier.config.batch_size / frames
        if not math.isfinite(loss):
            raise DivergedError(f"The loss became {loss} in epoch {epoch}. A lower lr may help.")
        self.step.loss_sum.zero_()
        true = dataset.labels[self.validation.ids]
        matrix = confusion_matrix(true, np.asarray(torch.cat(predicted).cpu())[: len(true)], len(dataset.classes))
        matrix, seconds = self._peers.sum(torch.from_numpy(matrix)).numpy(), self.seconds
        scores = Scores.of(matrix)
        accuracy = scores.recall if unbalanced(matrix.sum(1)) else scores.accuracy
        speeds = frames / (seconds - before), trained / math.ceil(frames / self.classifier.config.batch_size)
        self.history.append(Evaluation(epoch, loss, accuracy, scores.f1, seconds, *speeds, self.frames_done))
        if self._clock:
            self._clock.validated(seconds)
            self._out_of_time = self._clock.share >= 1
        if best_of(self.history).epoch == epoch:
            self.best_weights = {name: value.clone() for name, value in self._average.classifier.state_dict().items()}
        yield Tick.WORKED

    def _save(self, *, wait: bool = False) -> Iterator[Tick]:
        self._saved_at = time.monotonic()
        checkpoint = self._checkpoint
        if not checkpoint or self._peers.rank:
            return
        yield from self._written()
        yield from self._await(self.lane.mark())
        tensors = {"best": self.best_weights}
        if not self.finished:
            tensors |= {"model": self.classifier.state_dict(), "optimizer": self.step.state()}
            tensors["average"] = self._average.state()
        state = State(
            step=self.steps_done,
            seconds=self.seconds,
            history=self.history,
            tensors=tensors,
            inherited_frames=self.inherited_frames,
        )
        self._saving = checkpoint.save(state)
        if wait:
            yield from self._written()
        self.waiting_seconds += time.monotonic() - self._saved_at

    def _written(self) -> Iterator[Tick]:
        if self._saving:
            while not self._saving.done():
                yield Tick.WAITING
            self._saving.result()

    def _restore(self, state: State) -> None:
        self.steps_done, self.history, self.inherited_frames = state.step, state.history, state.inherited_frames
        self._out_of_time = state.finished
        self._began -= state.seconds
        self.best_weights = state.tensors.get("best", {})
        if not self.finished:
            self.classifier.load_state_dict(state.tensors["model"])
            self.step.restore(state.tensors["optimizer"])
            self._average.restore(state.tensors.get("average", {}))
