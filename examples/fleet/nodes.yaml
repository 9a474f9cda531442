# Each replica on fleet/lab must fit on one of these. Memory is in bytes.
kind: Node
cluster: fleet/lab
name: gpu-1
allocatableResource: {milliCPU: 8000, memory: 68719476736, nvidia.com/gpu: 4}
---
kind: Node
cluster: fleet/lab
name: gpu-2
allocatableResource: {milliCPU: 8000, memory: 68719476736, nvidia.com/gpu: 2}
