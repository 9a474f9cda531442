kind: Subscription
metadata: {namespace: shop, name: api}
spec:
  schedulingStrategy: Dividing
  dividingScheduling: {type: Dynamic}    # in proportion to each cluster's room
  subscribers:                           # which clusters may run it
    - clusterAffinity: {matchLabels: {region: eu, tier: general}}
  feeds:                                 # what to run
    - {apiVersion: apps/v1, kind: Deployment, namespace: shop, name: api,
       desiredReplicas: 6, replicaRequirements: {resources: {requests: {cpu: 2}}}}
