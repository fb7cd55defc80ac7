# Adds the second opinion's network to docker-compose.yml. docs/scoring.md has the steps.
x-neural: &neural
  build:
    context: .
    args: {REQUIREMENTS: requirements-neural.txt}
  environment:
    VOXSEAL_NETWORKS: /network.onnx
  volumes:
    - type: bind
      source: ${NETWORK_FILE:?put the path of the ONNX file in .env}
      target: /network.onnx
      read_only: true

services:
  voxseal-1: *neural
  voxseal-2: *neural
