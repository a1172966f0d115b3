"""Running the probes, and what their results mean. It imports no torch, so that it can report a broken one."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from amc.system.console import note

if TYPE_CHECKING:
    from amc.training.spec import Mode

LEVELS: dict[str, tuple[Mode, bool]] = {
    "eager float32": ("eager", False),
    "eager bfloat16": ("eager", True),
    "captured": ("captured", True),
    "compiled": ("compiled", True),
}
"""Each one's mode, and whether it uses bfloat16 where the hardware has it. The first is the reference."""
_SECONDS = 115
_TOLERANCE = 0.05
"""Of the loss. bfloat16 rounds otherwise, and the difference grows with each step."""


def doctor() -> dict[str, Any]:
    """`machine`, `levels`, `advice` and `ok`."""
    deadline = time.monotonic() + _SECONDS
    machine = _probe("machine", deadline)
    if problem := machine.get("problem"):
        advice = [f"torch does not start. {problem} Reinstall it: pip install --force-reinstall torch"]
        return {"format_version": 1, "machine": {}, "levels": {}, "advice": advice, "ok": False}
    levels: dict[str, dict[str, Any]] = {}
    for name, (mode, mixed) in LEVELS.items():
        if mode != "eager" and not machine["gpu"]:
            levels[name] = {"status": "skipped", "problem": "It needs a GPU."}
        elif mode == "eager" and mixed and not machine["bfloat16"]:
            levels[name] = {"status": "skipped", "problem": "The device does not multiply in bfloat16."}
        else:
            note(f"Training: {name}")
            result = _probe(name, deadline)
            levels[name] = _judged(result, next(iter(levels.values()), result))
    ok = not machine["gpu_problem"] and all(result["status"] != "failed" for result in levels.values())
    return {"format_version": 1, "machine": machine, "levels": levels, "advice": _advice(machine, levels), "ok": ok}


def _probe(name: str, deadline: float) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "log").open("w+", errors="replace") as log:
        out = Path(folder) / "result"
        command = [sys.executable, "-m", "amc.commands.probes", str(out), name]
        with subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True) as process:
            try:
                process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                return {"problem": "It did not end in time. A first compilation goes on where it was in the next run."}
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # the compiler's workers too
        if out.exists():
            return dict(json.loads(out.read_text()))
        log.seek(0)
        lines = log.read().strip().splitlines()
        cause = next((line for line in reversed(lines) if "Error" in line), "")
        return {"problem": f"Its process ended with status {process.returncode}. {cause}".strip()[:500]}


def _judged(result: dict[str, Any], reference: dict[str, Any]) -> dict[str, Any]:
    if "losses" in result and "losses" in reference:
        gap = max(abs(ours / theirs - 1) for ours, theirs in zip(result["losses"], reference["losses"], strict=True))
        result |= {"loss_gap": gap, "speedup": result["frames_per_second"] / reference["frames_per_second"]}
        if gap > _TOLERANCE:
            result["problem"] = result["problem"] or "Its losses differ from those of eager float32."
    return {"status": "failed" if result["problem"] else "ok", **result}


def _advice(machine: dict[str, Any], levels: dict[str, dict[str, Any]]) -> list[str]:
    advice = [machine["gpu_problem"]] if machine["gpu_problem"] else []
    if machine["gpu"]:
        needs = {
            "triton": "Triton: pip install triton",
            "compiler": "a C compiler: apt install build-essential",
            "python_headers": "Python's headers: apt install python3-dev",
        }
        advice += [f"To fuse layers, install {what}" for name, what in needs.items() if not machine[name]]
    if missing := [name for name in ("ray", "optuna") if not machine[name]]:
        advice.append(f"A search needs {' and '.join(missing)}: run `pip install .` in the checkout.")
    if levels["eager bfloat16"]["status"] == "failed":
        advice.append("To train without bfloat16, set AMC_PRECISION=float32.")
    if "failed" in (levels["captured"]["status"], levels["compiled"]["status"]):
        advice.append("Trainings fall back by themselves. To force eager steps, set AMC_EAGER=1.")
    return advice


def describe(report: dict[str, Any]) -> str:
    shown = {True: "yes", False: "no", None: "none"}
    facts = {name: value for name, value in report["machine"].items() if name != "gpu_problem"}
    lines = [f"{name:15} {shown[value] if isinstance(value, bool | None) else value}" for name, value in facts.items()]
    lines.append("")
    for name, result in report["levels"].items():
        speed = "{frames_per_second:,} frames/s, {speedup:.2f}x; losses within {loss_gap:.2%}."
        details = [speed.format(**result) if "speedup" in result else None, result["problem"]]
        lines.append(f"{name:15} {result['status']:8}{' '.join(filter(None, details))}")
    verdict = "All is well." if report["ok"] else "For a bug report, attach the output of: python -m amc doctor --json"
    return "\n".join([*lines, "", *report["advice"], verdict])
