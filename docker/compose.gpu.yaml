# Gives the head, and so the learner, a GPU: add `-f docker/compose.gpu.yaml`.
services:
  head:
    build: {target: cuda}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
