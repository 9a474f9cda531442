kind: FleetQuota
metadata: {namespace: vision, name: share}
spec:
  guaranteed: {nvidia.com/gpu: 8}
  maxPriority: 100
---
kind: FleetQuota
metadata: {namespace: speech, name: share}
spec:
  guaranteed: {nvidia.com/gpu: 8}
  hard: {nvidia.com/gpu: 12}
  preemptWithin: true
