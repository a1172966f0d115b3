"""Faults for the stand-in's processes to import. A trial's `patience` picks one."""

import os
import signal

import torch

from amc.training.gpu.fast_path import FastPath
from amc.training.step import Step

ALWAYS_DIES, DIES_IN_COMPANY, DIES_IN_A_GRAPH, BREAKS_ITS_CAPTURE = range(101, 105)


def ruined(*_):
    raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")


def faulty_step(path, *arguments, step=FastPath.step):
    step(path, *arguments)
    fault = path._step.classifier.config.patience
    if fault == ALWAYS_DIES:
        torch.cuda.synchronize = ruined
        ruined()
    if (fault == DIES_IN_COMPANY and path._lane.shared) or (fault == DIES_IN_A_GRAPH and path.mode != "eager"):
        os.kill(os.getpid(), signal.SIGKILL)


def faulty_compute(step, batch, compute=Step.compute):
    if step.classifier.config.patience == BREAKS_ITS_CAPTURE and torch.cuda.get_sync_debug_mode():
        torch.cuda.set_sync_debug_mode(0)
        batch.iq.sum().item()
    compute(step, batch)


FastPath.step, Step.compute = faulty_step, faulty_compute
