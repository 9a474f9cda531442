apiVersion: batch/v1
kind: Job
metadata: {namespace: speech, name: train}
spec:
  parallelism: 2
  template:
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: worker
          resources: {limits: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 4}}
---
apiVersion: apps.clusternet.io/v1alpha1
kind: Subscription
metadata: {namespace: speech, name: train}
spec:
  policy: {gang: true}
  subscribers: [{clusterAffinity: {}}]
  schedulingStrategy: Dividing
  dividingScheduling: {type: Dynamic, dynamicDividing: {strategy: Binpack, maxClusters: 1}}
  feeds: [{apiVersion: batch/v1, kind: Job, namespace: speech, name: train}]
