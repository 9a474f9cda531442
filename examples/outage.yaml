# After a minute fleet/dublin stops answering: subsched simulate examples/fleet examples/outage.yaml
# What it would strand: subsched what-if examples/fleet -f examples/outage.yaml
time: 60
type: MODIFIED
object:
  apiVersion: clusters.clusternet.io/v1beta1
  kind: ManagedCluster
  metadata:
    namespace: fleet
    name: dublin
    labels: {region: eu, tier: general}
  status:
    allocatable: {cpu: "16", memory: 64Gi}
    conditions: [{type: Ready, status: "False"}]
