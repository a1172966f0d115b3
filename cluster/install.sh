#!/usr/bin/env bash
# Install amc-search on a node, at the tested versions. `ray up` runs it on each.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x ~/amc-env/bin/pip ] || python3 -m venv ~/amc-env
~/amc-env/bin/pip install --quiet --constraint constraints.txt '.[aws]'
rm -rf build

# With RAY_ADDRESS set, a command typed on the head joins the cluster rather than starting a Ray of its own.
line='export PATH="$HOME/amc-env/bin:$PATH" RAY_ADDRESS=auto'
grep -qsxF "$line" ~/.bashrc || echo "$line" >>~/.bashrc
