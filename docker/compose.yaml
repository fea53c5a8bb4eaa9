# A Ray head, workers and one training job. docs/deployment.md has the steps.
name: headrace

x-image: &image
  build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?make one with `openssl rand -hex 32`, and export it}
    RAY_JOB_STOP_WAIT_TIME_S: "60"
    RAY_USAGE_STATS_ENABLED: "0"
    RAY_USAGE_STATS_REPORT_URL: http://127.0.0.1:9/  # Ray posts one report even when told not to

x-node: &node
  <<: *image
  init: true
  shm_size: 2gb
  entrypoint: [sh, -c]
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from urllib.request import urlopen; urlopen("http://127.0.0.1:52365/api/healthz")
    interval: 5s
    timeout: 10s
    retries: 6
    start_period: 60s

services:
  # Without that file, a head asks cloud metadata addresses where it is. The dashboard listens on
  # the container's own network, since a port on its loopback cannot be published.
  head:
    <<: *node
    command:
      - >-
        echo '{}' > ~/ray_bootstrap_config.yaml &&
        exec ray start --head --block --port=6379 --num-cpus=2 --object-store-memory=1500000000
        --dashboard-host=0.0.0.0 --metrics-export-port=8080
    ports:
      - 127.0.0.1:8265:8265
      - 127.0.0.1:8080:8080
    volumes:
      - ray:/tmp/ray
      - runs:/work/runs

  worker:
    <<: *node
    command:
      - >-
        exec ray start --address=head:6379 --block --num-cpus=2 --object-store-memory=500000000
        --metrics-export-port=8080
    depends_on:
      head: {condition: service_healthy}
    restart: unless-stopped

  # A driver has to be on a node, so it shares the head's network, processes and sockets. As a
  # service of its own it is stopped first, and saves while the cluster is still up.
  job:
    <<: *image
    command: train --resume --address auto --out runs/compose ${HEADRACE_ARGS:---env ant}
    network_mode: service:head
    pid: service:head
    depends_on:
      head: {condition: service_healthy}
      worker: {condition: service_healthy}
    stop_grace_period: 60s
    volumes:
      - ray:/tmp/ray
      - runs:/work/runs
      - ${HEADRACE_ENVS:-../examples}:/work/envs:ro

volumes:
  ray:
  runs:
