# Prometheus alerting rules. docs/operations.md says what to do about each.
groups:
  - name: subsched
    rules:
      - alert: SubschedDown
        expr: absent(subsched_ready)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance of subsched is being scraped.
      - alert: SubschedNoLeader
        expr: max by (fleet) (subsched_leader * subsched_ready) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Fleet {{ $labels.fleet }} has no working leader, so nothing is scheduled.
      - alert: SubschedNotReady
        expr: subsched_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready for fleet {{ $labels.fleet }}."
      - alert: SubschedLeaderFlapping
        expr: sum by (fleet) (increase(subsched_takeovers_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Fleet {{ $labels.fleet }} keeps being taken over.
      - alert: SubschedFallingBehind
        expr: subsched_lag_events > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value }} events behind in fleet {{ $labels.fleet }}."
      - alert: SubschedSlowDecisions
        expr: histogram_quantile(0.99, sum by (fleet, le) (rate(subsched_decision_latency_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the decisions of fleet {{ $labels.fleet }} take more than 5 s.
      - alert: SubschedCheckpointStale
        expr: subsched_checkpoint_age_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: The checkpoint of fleet {{ $labels.fleet }} has not been written for 5 minutes.
      - alert: SubschedCheckpointShared
        expr: max by (fleet) (subsched_checkpoint_shared) > 0
        labels: {severity: critical}
        annotations:
          summary: Another deployment writes under the Redis keys of fleet {{ $labels.fleet }}.
      - alert: SubschedConfigDiffers
        expr: subsched_config_differs > 0
        for: 15m  # longer than it takes to roll out a new configuration
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has another configuration than the leader of fleet {{ $labels.fleet }}."
      - alert: SubschedEventsTopicIncomplete
        expr: max by (fleet) (subsched_owed_objects) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The events topic of fleet {{ $labels.fleet }} lacks the last good version of {{ $value }} objects.
      - alert: SubschedDeadLetters
        expr: sum by (fleet) (increase(subsched_dead_letters_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Fleet {{ $labels.fleet }} has refused events.
      - alert: SubschedParkedSubscriptions
        expr: sum by (fleet) (subsched_subscriptions{phase=~"Partial|Unschedulable"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} subscriptions of fleet {{ $labels.fleet }} do not fit."
      - alert: SubschedStrandedReplicas
        expr: max by (fleet) (subsched_stranded_replicas) > 0
        for: 10m  # longer than failoverSeconds, so that a failover which works is no alert
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} replicas of fleet {{ $labels.fleet }} are on clusters that are not ready."
      - alert: SubschedDrainStuck
        expr: max by (fleet) (subsched_draining_clusters{state="stuck"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: On {{ $value }} draining clusters of fleet {{ $labels.fleet }}, what is left cannot leave.
      - alert: SubschedMovesBacklog
        expr: max by (fleet) (subsched_moves{state="waiting"}) > 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} subscriptions of fleet {{ $labels.fleet }} wait for their turn to move."
      - alert: SubschedOvercommittedClusters
        expr: max by (fleet) (subsched_overcommitted_clusters) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} clusters of fleet {{ $labels.fleet }} are promised more than they have."
      - alert: SubschedOrphanedPlacements
        expr: max by (fleet) (subsched_orphaned_subscriptions) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} placements of fleet {{ $labels.fleet }} hold room, and have no subscription."
      - alert: SubschedFrozenSubscriptions
        expr: max by (fleet) (subsched_frozen_subscriptions) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} subscriptions of fleet {{ $labels.fleet }} name a profile that is not configured."
      - alert: SubschedHubNotServed
        expr: max by (fleet) (subsched_hub_state{state="serving"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance of fleet {{ $labels.fleet }} writes to the hub.
      - alert: SubschedHubLagging
        expr: max by (fleet) (subsched_hub_lag_seconds) > 60 or max by (fleet) (subsched_hub_failing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The hub of fleet {{ $labels.fleet }} is behind its decisions, or calls to it fail.
      - alert: SubschedHubObjectsLeftAlone
        expr: max by (fleet) (subsched_hub_held_statuses + subsched_hub_refused_objects) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some objects on the hub of fleet {{ $labels.fleet }} cannot be read, or their statuses not written.
      - alert: SubschedMissedWakeups
        expr: sum by (fleet) (increase(subsched_missed_wakeups_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: In fleet {{ $labels.fleet }}, something that fitted was left waiting until the sweep.
