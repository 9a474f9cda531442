# Three general clusters, one under maintenance, and one whose capacity is its nodes (nodes.yaml).
---
apiVersion: clusters.clusternet.io/v1beta1
kind: ManagedCluster
metadata:
  namespace: fleet
  name: dublin
  labels: {region: eu, tier: general}
status:
  allocatable: {cpu: "16", memory: 64Gi}
---
apiVersion: clusters.clusternet.io/v1beta1
kind: ManagedCluster
metadata:
  namespace: fleet
  name: frankfurt
  labels: {region: eu, tier: general}
status:
  allocatable: {cpu: "32", memory: 128Gi}
---
apiVersion: clusters.clusternet.io/v1beta1
kind: ManagedCluster
metadata:
  namespace: fleet
  name: virginia
  labels: {region: us, tier: general}
status:
  allocatable: {cpu: "32", memory: 128Gi}
---
apiVersion: clusters.clusternet.io/v1beta1
kind: ManagedCluster
metadata:
  namespace: fleet
  name: oregon
  labels: {region: us, tier: general}
spec:
  taints: [{key: maintenance, effect: NoSchedule}]
status:
  allocatable: {cpu: "64", memory: 256Gi}
---
apiVersion: clusters.clusternet.io/v1beta1
kind: ManagedCluster
metadata:
  namespace: fleet
  name: lab
  labels: {region: eu, tier: gpu}
