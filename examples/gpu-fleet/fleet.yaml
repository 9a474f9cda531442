# One cluster: a node for ordinary work, and two tainted nodes of 8 GPUs.
kind: ManagedCluster
metadata: {namespace: fleet, name: hall}
---
kind: Node
cluster: fleet/hall
name: plain
allocatableResource: {cpu: 16, memory: 64Gi}
---
kind: Node
cluster: fleet/hall
name: gpu-1
allocatableResource: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
---
kind: Node
cluster: fleet/hall
name: gpu-2
allocatableResource: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
