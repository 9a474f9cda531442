# What `subsched drain` sends. Every step of it: subsched simulate examples/fleet examples/drain.yaml
time: 60
type: ADDED
object: {kind: Cordon, cluster: fleet/virginia, drain: true, reason: kernel upgrade}
