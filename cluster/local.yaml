# amc-search on your own machines. See docs/clusters.md.
#
# Replace each `!FILL_IN hint`, tag included, with your own value. Until then `ray up` stops at that line.
# Every machine needs SSH, rsync and the same `python3`, version 3.14, with its venv module.
# One with a GPU also needs NVIDIA's driver 580 or newer, a C and C++ compiler, and Python's headers.
cluster_name: amc-search
auth_mode: token

provider:
  type: local
  head_ip: !FILL_IN the address of the head
  worker_ips: [!FILL_IN the addresses of the others]

auth:
  ssh_user: !FILL_IN your user on those machines
  ssh_private_key: !FILL_IN the path of a key for this cluster alone (Ray copies it to the head)

# Relative to the folder in which you run `ray up`: the root of the checkout.
file_mounts:
  ~/amc-search/amc: amc
  ~/amc-search/tune: tune
  ~/amc-search/cluster: cluster
  ~/amc-search/pyproject.toml: pyproject.toml
  ~/amc-search/constraints.txt: constraints.txt
  ~/amc-search/README.md: README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - bash ~/amc-search/cluster/install.sh
head_start_ray_commands:
  - ray stop
  # Ray's default autoscaler never starts the local provider's workers.
  - ulimit -n $(ulimit -Hn); RAY_enable_autoscaler_v2=0 python -m amc.node ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n $(ulimit -Hn); python -m amc.node ray start --address=$RAY_HEAD_IP:6379
