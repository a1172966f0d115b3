"""A CPU that poses as a GPU, so that the fast path's logic can be tested without one. It says nothing of speed.

`python -m bench.stand_in MODULE ARGUMENT...` runs a command on it, with all the processes that Ray starts for it.
"""

import os
from pathlib import Path


def environment(*faults: str) -> dict[str, str]:
    """The variables under which a program uses the stand-in, and imports the modules `faults` if it trains."""
    paths = [str(Path(__file__).with_name("site")), str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "RAY_OVERRIDE_RESOURCES": '{"GPU": 1}',
        "AMC_STAND_IN_FAULTS": " ".join(faults),
    }
