# fleet/oregon without its taint: subsched what-if examples/fleet -f examples/end-maintenance.yaml
apiVersion: clusters.clusternet.io/v1beta1
kind: ManagedCluster
metadata:
  namespace: fleet
  name: oregon
  labels: {region: us, tier: general}
status:
  allocatable: {cpu: "64", memory: 256Gi}
