# fleet/oregon without its taint: subsched what-if examples/fleet -f examples/end-maintenance.yaml
# That taint is in the cluster's own report. What `subsched cordon` or `drain` began ends with `subsched uncordon`.
apiVersion: clusters.clusternet.io/v1beta1
kind: ManagedCluster
metadata:
  namespace: fleet
  name: oregon
  labels: {region: us, tier: general}
status:
  allocatable: {cpu: "64", memory: 256Gi}
