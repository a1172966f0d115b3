# amc-search on AWS: an on-demand head, and spot GPU workers that scale to zero. See docs/clusters.md.
#
# Replace each `!FILL_IN hint`, tag included, with your own value. Until then `ray up` stops at that line,
# before it contacts AWS.
#
# Workers start only if the account has spot's service-linked role, and a quota of 8 vCPUs for each of them under
# "All G and VT Spot Instance Requests". docs/clusters.md has the commands.
cluster_name: amc-search
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: !FILL_IN such as us-east-1
  # Ray would otherwise stop idle nodes rather than terminate them, and their disks would keep costing.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # It schedules, and trains nothing.
    node_config: &node
      InstanceType: r6i.2xlarge # Each running trial has a small process here, and 8 GPUs can run 256.
      # PyTorch's wheel is built for CUDA 13, which needs a driver of version 580 or newer.
      ImageId: !FILL_IN the id, in your region, of an Ubuntu 26.04 image with NVIDIA's driver 580+
      # Your own group, since the one that Ray would make opens SSH to the world. Allow SSH from your address,
      # all traffic from the group itself, and nothing else.
      SecurityGroupIds: [!FILL_IN such as sg-0123456789abcdef0]
      # Its role must list, read, write and delete in your bucket; describe, launch, tag and terminate instances;
      # and pass itself on to them. docs/clusters.md has the policy.
      IamInstanceProfile:
        Name: !FILL_IN an instance profile
      MetadataOptions: { HttpTokens: required }
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 200, VolumeType: gp3, Encrypted: true }
  gpu:
    min_workers: 0
    max_workers: 8
    resources: { CPU: 8, GPU: 1 }
    node_config:
      <<: *node
      InstanceType: g6.2xlarge
      InstanceMarketOptions: { MarketType: spot }

# Relative to the folder in which you run `ray up`: the root of the checkout.
file_mounts:
  ~/amc-search/amc: amc
  ~/amc-search/tune: tune
  ~/amc-search/cluster: cluster
  ~/amc-search/pyproject.toml: pyproject.toml
  ~/amc-search/constraints.txt: constraints.txt
  ~/amc-search/README.md: README.md
rsync_exclude: ["**/__pycache__"]

initialization_commands:
  # Triton, which compiles the GPU's kernels, needs a C and C++ compiler and Python's headers.
  - >-
    dpkg -s python3-venv python3-dev gcc g++ >/dev/null 2>&1 ||
    (cloud-init status --wait; sudo apt-get update &&
    sudo DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv python3-dev gcc g++)
setup_commands:
  - bash ~/amc-search/cluster/install.sh
head_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ulimit -n $(ulimit -Hn); python -m amc.node ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n $(ulimit -Hn); python -m amc.node ray start --address=$RAY_HEAD_IP:6379
