# Spread over the general clusters by their room. The count and the requests come from the Deployment below.
apiVersion: apps.clusternet.io/v1alpha1
kind: Subscription
metadata: {namespace: shop, name: web}
spec:
  priority: 100
  schedulingStrategy: Dividing
  dividingScheduling: {type: Dynamic, dynamicDividing: {strategy: Spread}}
  subscribers:
    - clusterAffinity: {matchLabels: {tier: general}}
  feeds:
    - {apiVersion: apps/v1, kind: Deployment, namespace: shop, name: web}
    - {apiVersion: v1, kind: Service, namespace: shop, name: web}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: web}
spec:
  replicas: 10
  template:
    spec:
      containers:
        - name: web
          resources: {requests: {cpu: "1", memory: 2Gi}}
---
# Divided by fixed weights: two replicas in the US for each one in Frankfurt or Dublin.
apiVersion: apps.clusternet.io/v1alpha1
kind: Subscription
metadata: {namespace: shop, name: checkout}
spec:
  priority: 100
  schedulingStrategy: Dividing
  dividingScheduling: {type: Static}
  subscribers:
    - {weight: 2, clusterAffinity: {matchLabels: {tier: general, region: us}}}
    - {weight: 1, clusterAffinity: {matchLabels: {tier: general, region: eu}}}
  feeds:
    - apiVersion: apps/v1
      kind: Deployment
      namespace: shop
      name: checkout
      desiredReplicas: 8
      replicaRequirements: {resources: {requests: {cpu: 500m, memory: 1Gi}}}
---
# A full copy on every cluster in Europe.
apiVersion: apps.clusternet.io/v1alpha1
kind: Subscription
metadata: {namespace: ops, name: logs}
spec:
  subscribers:
    - clusterAffinity: {matchLabels: {region: eu}}
  feeds:
    - {apiVersion: apps/v1, kind: Deployment, namespace: ops, name: logs, desiredReplicas: 1}
---
# Too large for any cluster that it may use. Ask why: subsched explain data/warehouse -f examples/fleet
apiVersion: apps.clusternet.io/v1alpha1
kind: Subscription
metadata: {namespace: data, name: warehouse}
spec:
  schedulingStrategy: Dividing
  dividingScheduling: {type: Dynamic, dynamicDividing: {strategy: Binpack}}
  subscribers:
    - clusterAffinity: {matchLabels: {region: us}}
  feeds:
    - apiVersion: apps/v1
      kind: StatefulSet
      namespace: data
      name: warehouse
      desiredReplicas: 2
      replicaRequirements: {resources: {requests: {cpu: "16", memory: 32Gi}}}
---
# One replica, on whichever node has the GPUs.
kind: Task
namespace: ml
name: train
requestedResource: {milliCPU: 4000, memory: 17179869184, nvidia.com/gpu: 4}
