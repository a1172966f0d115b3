#!/usr/bin/env bash
# A real `ray up` of cluster/local.yaml on two nodes, a search, a two-node training, and `ray down`.
#
# Each node has its own network, process, mount and host-name namespaces, inside one more set that has no way
# out. Needs root, sshd, rsync, iproute2 and the checkout's .venv. Exits 77 where it lacks the rights.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
head=10.77.0.2 worker=10.77.0.3

if [ $# = 0 ]; then
    [ "$(id -u)" = 0 ] && unshare -n -p -f -m --mount-proc true 2>/dev/null || exit 77
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    # Every process of the rig dies with this namespace.
    timeout -s KILL 900 unshare -n -p -f -m --mount-proc --kill-child bash tests/two_nodes.sh outer "$work"
    exit
fi
work=$2

private_folders() {
    mkdir -p /tmp/ray
    mount -t tmpfs tmpfs /tmp/ray
    mount -t tmpfs tmpfs /run
    mount --bind "$work/hosts" /etc/hosts
}

if [ "$1" = node ]; then
    name=$3 address=$4
    hostname "$name"
    private_folders
    mkdir /run/sshd
    awk -F: -v OFS=: -v home="$work/$name" '$1 == "root" { $6 = home; $7 = "/bin/bash" } 1' /etc/passwd >"$work/$name.passwd"
    mount --bind "$work/$name.passwd" /etc/passwd
    until ip link show "to-$name" >/dev/null 2>&1; do sleep 0.1; done
    ip link set lo up
    ip address add "$address/24" dev "to-$name"
    ip link set "to-$name" up
    /usr/sbin/sshd -D -e -f /dev/null -h "$work/key" -o "AuthorizedKeysFile=$work/key.pub" -o StrictModes=no \
        -o UsePAM=yes -o PasswordAuthentication=no 2>"$work/$name.log" &
    wait
    exit
fi

printf '127.0.0.1 localhost %s\n%s head\n%s worker\n' "$(hostname)" $head $worker >"$work/hosts"
private_folders
ip link set lo up
ip link add lan type bridge
ip address add 10.77.0.1/24 dev lan
ip link set lan up
ssh-keygen -q -t ed25519 -N '' -f "$work/key"
packages=$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')

for node in "head $head" "worker $worker"; do
    read -r name address <<<"$node"
    mkdir "$work/$name"
    # With no index to reach, pip finds the pinned dependencies in the checkout's environment. One CPU a node
    # makes two workers span both.
    cat >"$work/$name/.bashrc" <<END
export PATH="$checkout/.venv/bin:\$PATH" PYTHONPATH="$packages" PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0
export RAY_OVERRIDE_RESOURCES='{"CPU": 1}' RAY_gcs_rpc_server_reconnect_timeout_s=10
END
    unshare -n -p -f -m -u --mount-proc bash tests/two_nodes.sh node "$work" "$name" "$address" &
    until [ "$(readlink /proc/$!/ns/net)" != "$(readlink /proc/self/ns/net)" ]; do sleep 0.1; done
    ip link add "$name" type veth peer name "to-$name" netns $!
    ip link set "$name" master lan up
done

sed -e "s|head_ip: !FILL_IN.*|head_ip: $head|" -e "s|worker_ips: .*|worker_ips: [$worker]|" \
    -e "s|ssh_user: .*|ssh_user: root|" -e "s|ssh_private_key: .*|ssh_private_key: $work/key|" \
    cluster/local.yaml >"$work/cluster.yaml"
mkdir "$work/laptop"
export HOME=$work/laptop PATH=$checkout/.venv/bin:$PATH RAY_USAGE_STATS_ENABLED=0
unset RAY_ADDRESS

step() {
    echo "[$SECONDS s] $1"
    "${@:2}" </dev/null >"$work/step.log" 2>&1 || {
        tail -n 60 "$work/step.log" "$work"/*.log
        exit 1
    }
}
on_head() { ray exec "$work/cluster.yaml" "$1"; }
on() { ssh -q -i "$work/key" -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null "root@$1" "$2"; }
small="--set width=8 --set sage_layers=1 --set encoder_layers=1"
data=$work/shared/data

step "ray up" ray up --yes --no-config-cache --disable-usage-stats "$work/cluster.yaml"
step "a dataset in the shared folder" on_head "python -m amc synth 2016a --per-cell 2 --out $data"
step "a training on both nodes" on_head "python -m amc train ctgnet --data $data --out $work/shared/train --epochs 2 --workers 2 $small"
step "a search, as a job" on_head "ray job submit -- python -m tune.search ctgnet --data $data --out $work/shared/search --trials 40 --epochs 10 --no-prune $small"
step "the dashboard is on loopback" on $head "ss -Hltn sport = 8265 | grep -q ' 127.0.0.1:8265 '"
step "a client without the token is refused" on $head "! (HOME=/nonexistent $checkout/.venv/bin/ray job list --address http://127.0.0.1:8265)"
step "ray down" ray down --yes "$work/cluster.yaml"
# A worker leaves by itself once its head is gone: here after 10 s, by default after 60.
for address in $head $worker; do
    step "no Ray is left on $address" on "$address" \
        "timeout 90 sh -c 'while pgrep -r D,R,S -x \"raylet|gcs_server\"; do sleep 1; done'"
done
python - "$work/shared" <<'END'
import json, pathlib, sys
import pandas as pd

shared = pathlib.Path(sys.argv[1])
trials = pd.read_parquet(shared / "search/trials.parquet")
assert len(trials) == 40 and set(trials.status) <= {"complete", "pruned"}, trials
assert set(trials.node) == {"head", "worker"}, trials
assert json.loads((shared / "train/summary.json").read_text())["workers"] == 2
print("Two nodes: passed. Trials on each:", trials.node.value_counts().to_dict())
END
