# Machines that you have: a head, with the GPU if there is one, and CPU workers.
# Set the addresses and the login. docs/deployment.md has the steps.
cluster_name: headrace
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

# The head gets a copy of this key, to start the workers with.
auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/headrace

# Paths are relative to the checkout, so run `ray` from there.
file_mounts:
  ~/headrace-src/headrace: headrace
  ~/headrace-src/pyproject.toml: pyproject.toml
  ~/headrace-src/constraints.txt: constraints.txt
  ~/headrace-src/README.md: README.md
  ~/headrace-src/LICENSE: LICENSE
rsync_exclude: ["**/__pycache__"]

# The Python that every node gets, then any of Headrace's extras: gymnasium,robots
setup_commands:
  - bash ~/headrace-src/headrace/launch/clusters/install.sh 3.14.8

# A stopped job gets 60 s to save. Ray posts one usage report even when told not to, so that goes
# to a closed port on loopback. Its newer autoscaler never starts a worker on listed machines.
# Ray restarts a worker that it has dropped once it has missed it for the heartbeat timeout.
# If that worker stays away for longer than the start wait, Ray never tries it again.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)";
    RAY_enable_autoscaler_v2=0
    AUTOSCALER_HEARTBEAT_TIMEOUT_S=5 AUTOSCALER_UPDATE_INTERVAL_S=2
    AUTOSCALER_NODE_START_WAIT_S=31536000
    RAY_JOB_STOP_WAIT_TIME_S=60 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --metrics-export-port=8080 --disable-usage-stats
worker_start_ray_commands:
  - ray stop --force
  - >-
    ulimit -n "$(ulimit -Hn)";
    ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080 --disable-usage-stats
