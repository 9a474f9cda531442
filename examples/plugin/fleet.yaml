kind: ManagedCluster
metadata: {namespace: fleet, name: cheap, labels: {region: north, price: 2.5}}
status: {allocatable: {cpu: 4}}
---
kind: ManagedCluster
metadata: {namespace: fleet, name: fair, labels: {region: west, price: 8}}
status: {allocatable: {cpu: 8}}
---
kind: ManagedCluster
metadata: {namespace: fleet, name: dear, labels: {region: central, price: 30}}
status: {allocatable: {cpu: 64}}
---
kind: Subscription
metadata: {namespace: shop, name: web}
spec:
  subscribers: [{clusterAffinity: {}}]
  schedulingStrategy: Dividing
  dividingScheduling: {type: Dynamic, dynamicDividing: {strategy: Spread}}
  feeds: [{apiVersion: apps/v1, kind: Deployment, namespace: shop, name: web, desiredReplicas: 6}]
---
kind: Subscription
metadata: {namespace: shop, name: crunch, labels: {tier: batch}}
spec:
  subscribers: [{clusterAffinity: {}}]
  schedulingStrategy: Dividing
  dividingScheduling: {type: Dynamic, dynamicDividing: {strategy: Spread}}
  feeds: [{apiVersion: apps/v1, kind: Deployment, namespace: shop, name: crunch, desiredReplicas: 6}]
---
kind: Task
namespace: shop
name: report
requestedResource: {milliCPU: 16000}
