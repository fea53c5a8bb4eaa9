# GCP: a GPU head on demand, and spot CPU workers that come when a run asks for them.
# It is checked against Ray's schema, and has not been run on GCP. docs/deployment.md has the steps.
cluster_name: headrace
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: gcp
  project_id: your-project
  region: us-central1
  availability_zone: us-central1-a

auth:
  ssh_user: ubuntu

# Ray cannot look up a GCP machine type's resources, so keep them in step with it.
head_node_type: learner
available_node_types:
  learner:
    resources: {CPU: 16, GPU: 1, stable: 1}
    node_config:
      machineType: g2-standard-16
      disks: &disks
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 200
            diskType: zones/us-central1-a/diskTypes/pd-balanced
            sourceImage: projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580
      scheduling: {onHostMaintenance: TERMINATE}
  actors:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      machineType: c3d-highcpu-16
      disks: *disks
      scheduling: {provisioningModel: SPOT, instanceTerminationAction: DELETE}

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
head_setup_commands:  # the autoscaler's client
  - >-
    ~/.headrace-uv/bin/uv pip install --python ~/headrace-venv -c ~/headrace-src/constraints.txt
    google-api-python-client cryptography

# A stopped job gets 60 s to save. Ray posts one usage report even when told not to, so that goes
# to a closed port on loopback.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)";
    RAY_JOB_STOP_WAIT_TIME_S=60 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --metrics-export-port=8080 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)";
    ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080 --disable-usage-stats
