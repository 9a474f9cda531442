apiVersion: batch/v1
kind: Job
metadata: {namespace: vision, name: sweep}
spec:
  parallelism: 16
  template:
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: worker
          resources: {limits: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 1}}
---
apiVersion: apps.clusternet.io/v1alpha1
kind: Subscription
metadata: {namespace: vision, name: sweep}
spec:
  priority: 1000
  subscribers: [{clusterAffinity: {}}]
  schedulingStrategy: Dividing
  dividingScheduling: {type: Dynamic, dynamicDividing: {strategy: Binpack, maxClusters: 1}}
  feeds: [{apiVersion: batch/v1, kind: Job, namespace: vision, name: sweep}]
