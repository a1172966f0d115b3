#!/usr/bin/env bash
# Install amc-search on a node, at the tested versions. `ray up` runs it on each.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x ~/amc-env/bin/pip ] || python3 -m venv ~/amc-env
~/amc-env/bin/pip install --quiet --constraint constraints.txt .
rm -rf build

# What a GPU's node lacks is said now, in the log of its setup.
if driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null); then
    [ "${driver%%.*}" -ge 580 ] || echo "warning: PyTorch's wheel needs NVIDIA's driver 580 or newer, not $driver." >&2
    headers=$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')
    command -v cc >/dev/null && command -v c++ >/dev/null && [ -f "$headers/Python.h" ] ||
        echo "warning: compiling for the GPU needs gcc, g++ and python3-dev. Without them it trains more slowly." >&2
fi

# With RAY_ADDRESS set, a command typed on the head joins the cluster rather than starting a Ray of its own.
line='export PATH="$HOME/amc-env/bin:$PATH" RAY_ADDRESS=auto'
grep -qsxF "$line" ~/.bashrc || echo "$line" >>~/.bashrc
