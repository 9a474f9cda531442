asyncapi: 3.0.0
info:
  title: subsched
  version: 0.2.0
  description: The scheduler's Kafka topics.
defaultContentType: application/json
servers:
  local:
    host: localhost:9092
    protocol: kafka
channels:
  events:
    address: subsched.{fleet}.events
    description: Compacted. A null value deletes the object that its key names.
    parameters:
      fleet:
        description: The name of the fleet.
        default: default
    messages:
      Event:
        payload:
          anyOf:
          - $ref: '#/components/schemas/Event'
          - type: 'null'
        bindings:
          kafka:
            key:
              type: string
              description: The object's `Kind/namespace/name`. A Node's is `Node/<cluster>/name`.
  decisions:
    address: subsched.{fleet}.decisions
    description: 'Compacted and transactional: read it with `read_committed`. A null value follows a `Deleted` decision.'
    parameters:
      fleet:
        description: The name of the fleet.
        default: default
    messages:
      Decision:
        payload:
          anyOf:
          - $ref: '#/components/schemas/Decision'
          - type: 'null'
        bindings:
          kafka:
            key:
              type: string
              description: The key of the subscription's event.
  dead-letters:
    address: subsched.{fleet}.dead-letters
    description: 'Events that were refused. Transactional: read it with `read_committed`.'
    parameters:
      fleet:
        description: The name of the fleet.
        default: default
    messages:
      DeadLetter:
        payload:
          $ref: '#/components/schemas/DeadLetter'
        bindings:
          kafka:
            key:
              type: string
              description: Not significant.
  history:
    address: subsched.{fleet}.history
    description: 'Each change of a placement, in its decision''s transaction: read it with `read_committed`.'
    parameters:
      fleet:
        description: The name of the fleet.
        default: default
    messages:
      History:
        payload:
          $ref: '#/components/schemas/History'
        bindings:
          kafka:
            key:
              type: string
              description: The key of the subscription's event, or `index`.
operations:
  receiveEvent:
    action: receive
    channel:
      $ref: '#/channels/events'
  sendDecision:
    action: send
    channel:
      $ref: '#/channels/decisions'
  sendDeadLetter:
    action: send
    channel:
      $ref: '#/channels/dead-letters'
  sendHistory:
    action: send
    channel:
      $ref: '#/channels/history'
components:
  schemas:
    Event:
      title: Event
      description: A watch event, a bare object, or a List of objects.
      anyOf:
      - type: object
        properties:
          type:
            enum:
            - ADDED
            - MODIFIED
          object:
            anyOf:
            - $ref: '#/components/schemas/Subscription'
            - $ref: '#/components/schemas/ManagedCluster'
            - $ref: '#/components/schemas/FeedInventory'
            - $ref: '#/components/schemas/Deployment'
            - $ref: '#/components/schemas/StatefulSet'
            - $ref: '#/components/schemas/ReplicaSet'
            - $ref: '#/components/schemas/Manifest'
            - $ref: '#/components/schemas/FleetQuota'
            - $ref: '#/components/schemas/Node'
            - $ref: '#/components/schemas/Task'
            - $ref: '#/components/schemas/Rejection'
            - $ref: '#/components/schemas/Cordon'
            - $ref: '#/components/schemas/Rebalance'
            - $ref: '#/components/schemas/KnownCapacity'
            - $ref: '#/components/schemas/Job'
            - $ref: '#/components/schemas/HorizontalPodAutoscaler'
            - $ref: '#/components/schemas/PriorityClass'
            - allOf:
              - $ref: '#/components/schemas/CustomResource'
              - type: object
                properties:
                  kind:
                    not:
                      enum:
                      - Subscription
                      - ManagedCluster
                      - FeedInventory
                      - Deployment
                      - StatefulSet
                      - ReplicaSet
                      - Manifest
                      - FleetQuota
                      - Node
                      - Task
                      - Rejection
                      - Cordon
                      - Rebalance
                      - KnownCapacity
                      - Job
                      - HorizontalPodAutoscaler
                      - PriorityClass
                      - List
                required:
                - kind
            - $ref: '#/components/schemas/List'
          time:
            type: number
            minimum: 0
            maximum: 1000000000000000.0
            description: Seconds on the virtual clock of `simulate`.
        required:
        - type
        - object
      - type: object
        properties:
          type:
            enum:
            - DELETED
          object:
            anyOf:
            - allOf:
              - $ref: '#/components/schemas/Named'
              - type: object
                properties:
                  kind:
                    enum:
                    - Subscription
                    - ManagedCluster
                    - FeedInventory
                    - Deployment
                    - StatefulSet
                    - ReplicaSet
                    - Manifest
                    - FleetQuota
                    - Job
                    - HorizontalPodAutoscaler
                required:
                - kind
            - allOf:
              - $ref: '#/components/schemas/NodeName'
              - type: object
                properties:
                  kind:
                    enum:
                    - Node
                required:
                - kind
            - allOf:
              - $ref: '#/components/schemas/Metadata'
              - type: object
                properties:
                  kind:
                    enum:
                    - Task
                required:
                - kind
            - allOf:
              - $ref: '#/components/schemas/RejectionName'
              - type: object
                properties:
                  kind:
                    enum:
                    - Rejection
                required:
                - kind
            - allOf:
              - $ref: '#/components/schemas/ClusterName'
              - type: object
                properties:
                  kind:
                    enum:
                    - Cordon
                    - KnownCapacity
                required:
                - kind
            - allOf:
              - $ref: '#/components/schemas/RequestName'
              - type: object
                properties:
                  kind:
                    enum:
                    - Rebalance
                required:
                - kind
            - allOf:
              - $ref: '#/components/schemas/GlobalName'
              - type: object
                properties:
                  kind:
                    enum:
                    - PriorityClass
                required:
                - kind
            - allOf:
              - $ref: '#/components/schemas/CustomResource'
              - type: object
                properties:
                  kind:
                    not:
                      enum:
                      - Subscription
                      - ManagedCluster
                      - FeedInventory
                      - Deployment
                      - StatefulSet
                      - ReplicaSet
                      - Manifest
                      - FleetQuota
                      - Node
                      - Task
                      - Rejection
                      - Cordon
                      - Rebalance
                      - KnownCapacity
                      - Job
                      - HorizontalPodAutoscaler
                      - PriorityClass
                      - List
                required:
                - kind
          time:
            type: number
            minimum: 0
            maximum: 1000000000000000.0
            description: Seconds on the virtual clock of `simulate`.
        required:
        - type
        - object
      - $ref: '#/components/schemas/Subscription'
      - $ref: '#/components/schemas/ManagedCluster'
      - $ref: '#/components/schemas/FeedInventory'
      - $ref: '#/components/schemas/Deployment'
      - $ref: '#/components/schemas/StatefulSet'
      - $ref: '#/components/schemas/ReplicaSet'
      - $ref: '#/components/schemas/Manifest'
      - $ref: '#/components/schemas/FleetQuota'
      - $ref: '#/components/schemas/Node'
      - $ref: '#/components/schemas/Task'
      - $ref: '#/components/schemas/Rejection'
      - $ref: '#/components/schemas/Cordon'
      - $ref: '#/components/schemas/Rebalance'
      - $ref: '#/components/schemas/KnownCapacity'
      - $ref: '#/components/schemas/Job'
      - $ref: '#/components/schemas/HorizontalPodAutoscaler'
      - $ref: '#/components/schemas/PriorityClass'
      - allOf:
        - $ref: '#/components/schemas/CustomResource'
        - type: object
          properties:
            kind:
              not:
                enum:
                - Subscription
                - ManagedCluster
                - FeedInventory
                - Deployment
                - StatefulSet
                - ReplicaSet
                - Manifest
                - FleetQuota
                - Node
                - Task
                - Rejection
                - Cordon
                - Rebalance
                - KnownCapacity
                - Job
                - HorizontalPodAutoscaler
                - PriorityClass
                - List
          required:
          - kind
      - $ref: '#/components/schemas/List'
    Decision:
      title: Decision
      description: Where a subscription runs. Each list in `replicas` and `nodes` is empty or parallel to `bindingClusters`.
      type: object
      properties:
        format:
          type: integer
        kind:
          type: string
        subscription:
          type: string
        uid:
          anyOf:
          - type: string
          - type: 'null'
        observedGeneration:
          anyOf:
          - type: integer
          - type: 'null'
        revision:
          type: integer
        time:
          type: number
        phase:
          enum:
          - Deleted
          - Partial
          - Scheduled
          - Unschedulable
        reason:
          type: string
        message:
          type: string
        bindingClusters:
          type: array
          items:
            type: string
        replicas:
          type: object
          additionalProperties:
            type: array
            items:
              type: integer
        requests:
          type: object
          additionalProperties:
            type: object
            additionalProperties:
              type: string
        nodes:
          anyOf:
          - type: object
            additionalProperties:
              type: array
              items:
                type: object
                additionalProperties:
                  type: integer
          - type: 'null'
        nomination:
          anyOf:
          - $ref: '#/components/schemas/Nomination'
          - type: 'null'
        basis:
          anyOf:
          - type: string
          - type: 'null'
        cause:
          anyOf:
          - $ref: '#/components/schemas/Cause'
          - type: 'null'
        move:
          anyOf:
          - $ref: '#/components/schemas/MoveStep'
          - type: 'null'
        owed:
          anyOf:
          - type: object
            additionalProperties:
              type: string
          - type: 'null'
        placedAt:
          anyOf:
          - type: number
          - type: 'null'
        manifests:
          anyOf:
          - type: object
            additionalProperties:
              type: string
          - type: 'null'
        nodeRules:
          anyOf:
          - type: object
            additionalProperties:
              $ref: '#/components/schemas/ShownRules'
          - type: 'null'
        waitingSince:
          anyOf:
          - type: number
          - type: 'null'
      required:
      - format
      - kind
      - subscription
      - uid
      - observedGeneration
      - revision
      - time
      - phase
      - reason
      - message
      - bindingClusters
      - replicas
      - requests
    DeadLetter:
      title: DeadLetter
      description: '`key` and `value` are the refused record''s own bytes, in base64, since they need not be text.'
      type: object
      properties:
        format:
          type: integer
        topic:
          type: string
        partition:
          type: integer
        offset:
          type: integer
        time:
          type: number
        cause:
          type: string
        key:
          anyOf:
          - type: string
            contentEncoding: base64
          - type: 'null'
        value:
          anyOf:
          - type: string
            contentEncoding: base64
          - type: 'null'
        truncated:
          type: boolean
          default: false
      required:
      - format
      - topic
      - partition
      - offset
      - time
      - cause
      - key
      - value
    History:
      title: History
      description: A change of a placement, or under the key `index` an index of those before it.
      anyOf:
      - $ref: '#/components/schemas/HistoryEntry'
      - $ref: '#/components/schemas/HistoryIndex'
    Subscription:
      title: Subscription
      description: What to run, and on which clusters.
      type: object
      properties:
        kind:
          enum:
          - Subscription
        metadata:
          $ref: '#/components/schemas/SubscriptionMetadata'
        spec:
          $ref: '#/components/schemas/SubscriptionSpec'
        status:
          anyOf:
          - $ref: '#/components/schemas/SubscriptionStatus'
          - type: 'null'
      required:
      - kind
      - metadata
      - spec
    ManagedCluster:
      title: ManagedCluster
      description: 'A cluster of the fleet: its labels, taints, capacity and readiness.'
      type: object
      properties:
        kind:
          enum:
          - ManagedCluster
        metadata:
          $ref: '#/components/schemas/ClusterMetadata'
        spec:
          anyOf:
          - $ref: '#/components/schemas/ClusterSpec'
          - type: 'null'
        status:
          anyOf:
          - $ref: '#/components/schemas/ClusterStatus'
          - type: 'null'
      required:
      - kind
      - metadata
    FeedInventory:
      title: FeedInventory
      description: Replica counts and needs for the feeds of the subscription of the same name.
      type: object
      properties:
        kind:
          enum:
          - FeedInventory
        metadata:
          $ref: '#/components/schemas/Metadata'
        spec:
          anyOf:
          - $ref: '#/components/schemas/InventorySpec'
          - type: 'null'
      required:
      - kind
      - metadata
    Deployment:
      title: Deployment
      description: The replica count and needs of any feed that names it.
      type: object
      properties:
        kind:
          enum:
          - Deployment
        metadata:
          $ref: '#/components/schemas/Metadata'
        spec:
          anyOf:
          - $ref: '#/components/schemas/WorkloadSpec'
          - type: 'null'
      required:
      - kind
      - metadata
    StatefulSet:
      title: StatefulSet
      description: The replica count and needs of any feed that names it.
      type: object
      properties:
        kind:
          enum:
          - StatefulSet
        metadata:
          $ref: '#/components/schemas/Metadata'
        spec:
          anyOf:
          - $ref: '#/components/schemas/WorkloadSpec'
          - type: 'null'
      required:
      - kind
      - metadata
    ReplicaSet:
      title: ReplicaSet
      description: The replica count and needs of any feed that names it.
      type: object
      properties:
        kind:
          enum:
          - ReplicaSet
        metadata:
          $ref: '#/components/schemas/Metadata'
        spec:
          anyOf:
          - $ref: '#/components/schemas/WorkloadSpec'
          - type: 'null'
      required:
      - kind
      - metadata
    Manifest:
      title: Manifest
      description: A hub's copy of a workload, an autoscaler or a priority class. One that holds anything else is skipped.
      type: object
      properties:
        kind:
          enum:
          - Manifest
        metadata:
          $ref: '#/components/schemas/Metadata'
        template:
          anyOf:
          - $ref: '#/components/schemas/Deployment'
          - $ref: '#/components/schemas/StatefulSet'
          - $ref: '#/components/schemas/ReplicaSet'
          - $ref: '#/components/schemas/Job'
          - $ref: '#/components/schemas/HorizontalPodAutoscaler'
          - $ref: '#/components/schemas/PriorityClass'
          - allOf:
            - $ref: '#/components/schemas/CustomResource'
            - type: object
              properties:
                kind:
                  not:
                    enum:
                    - Subscription
                    - ManagedCluster
                    - FeedInventory
                    - Deployment
                    - StatefulSet
                    - ReplicaSet
                    - Manifest
                    - FleetQuota
                    - Node
                    - Task
                    - Rejection
                    - Cordon
                    - Rebalance
                    - KnownCapacity
                    - Job
                    - HorizontalPodAutoscaler
                    - PriorityClass
                    - List
              required:
              - kind
      required:
      - kind
      - metadata
      - template
    FleetQuota:
      title: FleetQuota
      description: What one namespace may reserve over the whole fleet, and what it can be sure of.
      type: object
      properties:
        kind:
          enum:
          - FleetQuota
        metadata:
          $ref: '#/components/schemas/Metadata'
        spec:
          anyOf:
          - $ref: '#/components/schemas/QuotaSpec'
          - type: 'null'
      required:
      - kind
      - metadata
    Node:
      title: Node
      description: A node of a cluster. `requestedResource` is load that this scheduler did not place.
      type: object
      properties:
        kind:
          enum:
          - Node
        cluster:
          type: string
        name:
          type: string
          maxLength: 253
        host:
          type:
          - string
          - number
          - boolean
          - 'null'
        label:
          type:
          - string
          - number
          - boolean
          - 'null'
        labels:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - boolean
              - 'null'
          - type: 'null'
        unschedulable:
          anyOf:
          - type: boolean
          - type: string
          - type: 'null'
        taints:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Taint'
          - type: 'null'
        allocatableResource:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - 'null'
          - type: 'null'
        requestedResource:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - 'null'
          - type: 'null'
        uid:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        generation:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 9223372036854775807
          - type: 'null'
        deletionTimestamp:
          type:
          - string
          - number
          - boolean
          - 'null'
      required:
      - kind
      - cluster
      - name
    Task:
      title: Task
      description: One replica, for any cluster.
      type: object
      properties:
        kind:
          enum:
          - Task
        name:
          type: string
          maxLength: 253
        namespace:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        priority:
          anyOf:
          - type: integer
            minimum: -2147483648
            maximum: 2147483647
          - type: 'null'
        nodeName:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        nodeSelectors:
          anyOf:
          - type: array
            items:
              type:
              - string
              - number
              - boolean
              - 'null'
          - type: 'null'
        requestedResource:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - 'null'
          - type: 'null'
        toleratesUnschedulable:
          anyOf:
          - type: boolean
          - type: string
          - type: 'null'
        uid:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        generation:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 9223372036854775807
          - type: 'null'
        deletionTimestamp:
          type:
          - string
          - number
          - boolean
          - 'null'
      required:
      - kind
      - name
    Rejection:
      title: Rejection
      description: An agent's refusal of what one revision of a decision added on its cluster.
      type: object
      properties:
        kind:
          enum:
          - Rejection
        subscription:
          type: string
        cluster:
          type: string
        revision:
          type: integer
          minimum: 0
          maximum: 9223372036854775807
        uid:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        message:
          anyOf:
          - type: string
          - type: 'null'
        subscriptionKind:
          anyOf:
          - enum:
            - Subscription
            - Task
          - type: 'null'
        accepted:
          anyOf:
          - type: object
            additionalProperties:
              type: integer
              minimum: 0
              maximum: 1000000
          - type: 'null'
      required:
      - kind
      - subscription
      - cluster
      - revision
    Cordon:
      title: Cordon
      description: No new replicas go to a cluster. With `drain`, those that are there leave by steps.
      type: object
      properties:
        kind:
          enum:
          - Cordon
        cluster:
          type: string
        drain:
          anyOf:
          - type: boolean
          - type: string
          - type: 'null'
        reason:
          type:
          - string
          - number
          - boolean
          - 'null'
      required:
      - kind
      - cluster
    Rebalance:
      title: Rebalance
      description: 'Rebalance these subscriptions once: those that are named, those of a namespace, or all.


        An unknown key is refused, since a misspelled scope would mean all.'
      type: object
      properties:
        kind:
          enum:
          - Rebalance
        name:
          type: string
          maxLength: 253
        subscriptions:
          anyOf:
          - type: array
            items:
              type: string
            maxItems: 10000
          - type: 'null'
        namespace:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        apiVersion:
          type:
          - string
          - number
          - boolean
          - 'null'
        type:
          anyOf:
          - enum:
            - ADDED
            - DELETED
            - MODIFIED
          - type: 'null'
        time:
          anyOf:
          - type: number
            minimum: 0
            maximum: 1000000000000000.0
          - type: 'null'
      required:
      - kind
      - name
      additionalProperties: false
    KnownCapacity:
      title: KnownCapacity
      description: The scheduler's own record of the capacity that a cluster's reports no longer list.
      type: object
      properties:
        kind:
          enum:
          - KnownCapacity
        cluster:
          type: string
        allocatable:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - 'null'
          - type: 'null'
        reportedAt:
          anyOf:
          - type: number
            minimum: 0
            maximum: 1000000000000000.0
          - type: 'null'
      required:
      - kind
      - cluster
    Job:
      title: Job
      description: The replica count and needs of any feed that names it, and whether it has finished.
      type: object
      properties:
        kind:
          enum:
          - Job
        metadata:
          $ref: '#/components/schemas/Metadata'
        apiVersion:
          anyOf:
          - type: string
          - type: 'null'
        spec:
          anyOf:
          - $ref: '#/components/schemas/JobSpec'
          - type: 'null'
        status:
          anyOf:
          - $ref: '#/components/schemas/JobStatus'
          - type: 'null'
      required:
      - kind
      - metadata
    HorizontalPodAutoscaler:
      title: HorizontalPodAutoscaler
      description: The replica count of a workload that states none.
      type: object
      properties:
        kind:
          enum:
          - HorizontalPodAutoscaler
        metadata:
          $ref: '#/components/schemas/Metadata'
        spec:
          $ref: '#/components/schemas/AutoscalerSpec'
      required:
      - kind
      - metadata
      - spec
    PriorityClass:
      title: PriorityClass
      description: The priority of the subscriptions and pod templates that name it.
      type: object
      properties:
        kind:
          enum:
          - PriorityClass
        metadata:
          $ref: '#/components/schemas/Metadata'
        value:
          anyOf:
          - type: integer
            minimum: -2147483648
            maximum: 2147483647
          - type: 'null'
        preemptionPolicy:
          anyOf:
          - type: string
          - type: 'null'
      required:
      - kind
      - metadata
    CustomResource:
      title: CustomResource
      description: An object of any other kind. It is kept if there is a pod template somewhere in its `spec`.
      type: object
      properties:
        metadata:
          $ref: '#/components/schemas/Metadata'
        kind:
          type: string
          maxLength: 253
        apiVersion:
          anyOf:
          - type: string
          - type: 'null'
        spec:
          anyOf:
          - type: object
          - type: 'null'
      required:
      - metadata
      - kind
    List:
      type: object
      properties:
        kind:
          enum:
          - List
        items:
          type: array
          items:
            anyOf:
            - $ref: '#/components/schemas/Subscription'
            - $ref: '#/components/schemas/ManagedCluster'
            - $ref: '#/components/schemas/FeedInventory'
            - $ref: '#/components/schemas/Deployment'
            - $ref: '#/components/schemas/StatefulSet'
            - $ref: '#/components/schemas/ReplicaSet'
            - $ref: '#/components/schemas/Manifest'
            - $ref: '#/components/schemas/FleetQuota'
            - $ref: '#/components/schemas/Node'
            - $ref: '#/components/schemas/Task'
            - $ref: '#/components/schemas/Rejection'
            - $ref: '#/components/schemas/Cordon'
            - $ref: '#/components/schemas/Rebalance'
            - $ref: '#/components/schemas/KnownCapacity'
            - $ref: '#/components/schemas/Job'
            - $ref: '#/components/schemas/HorizontalPodAutoscaler'
            - $ref: '#/components/schemas/PriorityClass'
            - allOf:
              - $ref: '#/components/schemas/CustomResource'
              - type: object
                properties:
                  kind:
                    not:
                      enum:
                      - Subscription
                      - ManagedCluster
                      - FeedInventory
                      - Deployment
                      - StatefulSet
                      - ReplicaSet
                      - Manifest
                      - FleetQuota
                      - Node
                      - Task
                      - Rejection
                      - Cordon
                      - Rebalance
                      - KnownCapacity
                      - Job
                      - HorizontalPodAutoscaler
                      - PriorityClass
                      - List
                required:
                - kind
      required:
      - kind
      - items
    Named:
      title: Named
      description: What names an object that has `metadata`. A delete needs no more.
      type: object
      properties:
        metadata:
          $ref: '#/components/schemas/Metadata'
      required:
      - metadata
    NodeName:
      title: NodeName
      type: object
      properties:
        cluster:
          type: string
        name:
          type: string
          maxLength: 253
        uid:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        generation:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 9223372036854775807
          - type: 'null'
        deletionTimestamp:
          type:
          - string
          - number
          - boolean
          - 'null'
      required:
      - cluster
      - name
    Metadata:
      title: Metadata
      type: object
      properties:
        name:
          type: string
          maxLength: 253
        namespace:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        uid:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        generation:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 9223372036854775807
          - type: 'null'
        deletionTimestamp:
          type:
          - string
          - number
          - boolean
          - 'null'
      required:
      - name
    RejectionName:
      title: RejectionName
      type: object
      properties:
        subscription:
          type: string
        cluster:
          type: string
      required:
      - subscription
      - cluster
    ClusterName:
      title: ClusterName
      type: object
      properties:
        cluster:
          type: string
      required:
      - cluster
    RequestName:
      title: RequestName
      type: object
      properties:
        name:
          type: string
          maxLength: 253
      required:
      - name
    GlobalName:
      title: GlobalName
      description: What names an object that is in no namespace.
      type: object
      properties:
        metadata:
          $ref: '#/components/schemas/Metadata'
      required:
      - metadata
    Nomination:
      title: Nomination
      description: Room that is held for a preemptor while its victims stop.
      type: object
      properties:
        until:
          type: number
        room:
          type: array
          items:
            $ref: '#/components/schemas/HeldRoom'
      required:
      - until
      - room
    Cause:
      title: Cause
      description: Why a placement changed, and the cluster, the subscription or the name of the Rebalance behind that.
      type: object
      properties:
        what:
          type: string
        cluster:
          anyOf:
          - type: string
          - type: 'null'
        subscription:
          anyOf:
          - type: string
          - type: 'null'
        request:
          anyOf:
          - type: string
          - type: 'null'
      required:
      - what
    MoveStep:
      title: MoveStep
      description: The step of a voluntary move that is under way. The placement includes both the added and the leaving.
      type: object
      properties:
        cause:
          $ref: '#/components/schemas/Cause'
        since:
          type: number
        added:
          type: array
          items:
            $ref: '#/components/schemas/HeldRoom'
        leaving:
          type: array
          items:
            $ref: '#/components/schemas/HeldRoom'
        gained:
          type: array
          items:
            type: string
        laterAdded:
          type: array
          items:
            $ref: '#/components/schemas/HeldRoom'
          default: []
        laterLeaving:
          type: array
          items:
            $ref: '#/components/schemas/HeldRoom'
          default: []
      required:
      - cause
      - since
      - added
      - leaving
      - gained
    ShownRules:
      title: ShownRules
      description: Which nodes a feed's new replicas accept.
      type: object
      properties:
        nodeSelector:
          type: object
          additionalProperties:
            type: string
          default: {}
        nodeSelectors:
          type: array
          items:
            type: string
          default: []
        nodeName:
          type: string
          default: ''
        toleratesUnschedulable:
          type: boolean
          default: false
        tolerations:
          type: array
          items:
            $ref: '#/components/schemas/ShownToleration'
          default: []
        nodeSelectorTerms:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/ShownTerm'
          - type: 'null'
        oneToANode:
          type: boolean
          default: false
      required: []
    HistoryEntry:
      title: HistoryEntry
      description: What one decision changed, and why. One that changed very many clusters is several entries, or parts.
      type: object
      properties:
        format:
          type: integer
        time:
          type: number
        kind:
          type: string
        subscription:
          type: string
        uid:
          anyOf:
          - type: string
          - type: 'null'
        revision:
          type: integer
        phase:
          type: string
        cause:
          $ref: '#/components/schemas/Cause'
        clusters:
          type: array
          items:
            $ref: '#/components/schemas/ClusterChange'
        part:
          type: integer
          default: 1
        parts:
          type: integer
          default: 1
      required:
      - format
      - time
      - kind
      - subscription
      - uid
      - revision
      - phase
      - cause
      - clusters
    HistoryIndex:
      title: HistoryIndex
      description: Blocks that hold every entry from the start of the first up to this record. It is void at any other offset.
      type: object
      properties:
        format:
          type: integer
        offset:
          type: integer
        blocks:
          type: array
          items:
            $ref: '#/components/schemas/IndexBlock'
      required:
      - format
      - offset
      - blocks
    SubscriptionMetadata:
      title: SubscriptionMetadata
      type: object
      properties:
        name:
          type: string
          maxLength: 253
        namespace:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        resourceVersion:
          type:
          - string
          - number
          - boolean
          - 'null'
          description: An object that has one is from a hub.
        annotations:
          anyOf:
          - $ref: '#/components/schemas/Annotations'
          - type: 'null'
        labels:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - boolean
              - 'null'
          - type: 'null'
        uid:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        generation:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 9223372036854775807
          - type: 'null'
        deletionTimestamp:
          type:
          - string
          - number
          - boolean
          - 'null'
      required:
      - name
    SubscriptionSpec:
      title: SubscriptionSpec
      type: object
      properties:
        schedulerName:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        priority:
          anyOf:
          - type: integer
            minimum: -2147483648
            maximum: 2147483647
          - type: 'null'
        priorityClassName:
          type:
          - string
          - number
          - boolean
          - 'null'
        preemptionPolicy:
          anyOf:
          - enum:
            - ''
            - Never
            - PreemptLowerPriority
            - PreemptNever
          - type: 'null'
        schedulingStrategy:
          anyOf:
          - enum:
            - ''
            - Dividing
            - Replication
          - type: 'null'
        schedulingBySubGroup:
          anyOf:
          - type: boolean
          - type: string
          - type: 'null'
        dividingScheduling:
          anyOf:
          - $ref: '#/components/schemas/DividingScheduling'
          - type: 'null'
        subscribers:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Subscriber'
            maxItems: 1000
          - type: 'null'
        clusterTolerations:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Toleration'
          - type: 'null'
        feeds:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Feed'
            maxItems: 1000
          - type: 'null'
        policy:
          anyOf:
          - $ref: '#/components/schemas/SubscriptionPolicy'
          - type: 'null'
      required: []
    SubscriptionStatus:
      title: SubscriptionStatus
      type: object
      properties:
        aggregatedStatuses:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/AggregatedStatus'
          - type: 'null'
        bindingClusters:
          anyOf:
          - type: array
            items:
              type: string
          - type: 'null'
        replicas:
          anyOf:
          - type: object
            additionalProperties:
              anyOf:
              - type: array
                items:
                  type: integer
                  minimum: 0
                  maximum: 1000000
              - type: 'null'
          - type: 'null'
      required: []
    ClusterMetadata:
      title: ClusterMetadata
      type: object
      properties:
        name:
          type: string
          maxLength: 253
        namespace:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        resourceVersion:
          type:
          - string
          - number
          - boolean
          - 'null'
          description: An object that has one is from a hub.
        labels:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - boolean
              - 'null'
          - type: 'null'
        uid:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        generation:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 9223372036854775807
          - type: 'null'
        deletionTimestamp:
          type:
          - string
          - number
          - boolean
          - 'null'
      required:
      - name
    ClusterSpec:
      title: ClusterSpec
      type: object
      properties:
        clusterId:
          type:
          - string
          - number
          - boolean
          - 'null'
        taints:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Taint'
          - type: 'null'
      required: []
    ClusterStatus:
      title: ClusterStatus
      type: object
      properties:
        allocatable:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - 'null'
          - type: 'null'
        resourceUsage:
          anyOf:
          - $ref: '#/components/schemas/ResourceUsage'
          - type: 'null'
        conditions:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Condition'
          - type: 'null'
      required: []
    InventorySpec:
      title: InventorySpec
      type: object
      properties:
        feeds:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Feed'
            maxItems: 1000
          - type: 'null'
      required: []
    WorkloadSpec:
      title: WorkloadSpec
      type: object
      properties:
        replicas:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 1000000
          - type: 'null'
        template:
          anyOf:
          - $ref: '#/components/schemas/PodTemplate'
          - type: 'null'
      required: []
    QuotaSpec:
      title: QuotaSpec
      type: object
      properties:
        hard:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - 'null'
          - type: 'null'
        guaranteed:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - 'null'
          - type: 'null'
        preemptWithin:
          anyOf:
          - type: boolean
          - type: string
          - type: 'null'
        maxPriority:
          anyOf:
          - type: integer
            minimum: -2147483648
            maximum: 2147483647
          - type: 'null'
      required: []
    Taint:
      title: Taint
      type: object
      properties:
        key:
          type: string
          minLength: 1
        effect:
          enum:
          - NoExecute
          - NoSchedule
          - PreferNoSchedule
        value:
          type:
          - string
          - number
          - boolean
          - 'null'
      required:
      - key
      - effect
    JobSpec:
      title: JobSpec
      type: object
      properties:
        parallelism:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 1000000
          - type: 'null'
        completions:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 2147483647
          - type: 'null'
        suspend:
          anyOf:
          - type: boolean
          - type: string
          - type: 'null'
        manualSelector:
          anyOf:
          - type: boolean
          - type: string
          - type: 'null'
        template:
          anyOf:
          - $ref: '#/components/schemas/PodTemplate'
          - type: 'null'
      required: []
    JobStatus:
      title: JobStatus
      type: object
      properties:
        conditions:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Condition'
          - type: 'null'
      required: []
    AutoscalerSpec:
      title: AutoscalerSpec
      type: object
      properties:
        scaleTargetRef:
          $ref: '#/components/schemas/Reference'
        minReplicas:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 1000000
          - type: 'null'
      required:
      - scaleTargetRef
    HeldRoom:
      title: HeldRoom
      description: Room for a number of equal replicas, by cluster and by node.
      type: object
      properties:
        feed:
          type: string
        requests:
          type: object
          additionalProperties:
            type: string
        clusters:
          type: object
          additionalProperties:
            type: integer
        nodes:
          type: object
          additionalProperties:
            type: object
            additionalProperties:
              type: integer
          default: {}
      required:
      - feed
      - requests
      - clusters
    ShownToleration:
      title: ShownToleration
      type: object
      properties:
        key:
          type: string
          default: ''
        operator:
          enum:
          - Equal
          - Exists
          default: Equal
        value:
          type: string
          default: ''
        effect:
          anyOf:
          - enum:
            - NoExecute
            - NoSchedule
            - PreferNoSchedule
          - type: 'null'
      required: []
    ShownTerm:
      title: ShownTerm
      type: object
      properties:
        matchExpressions:
          type: array
          items:
            $ref: '#/components/schemas/Requirement'
          default: []
        matchFields:
          type: array
          items:
            $ref: '#/components/schemas/Requirement'
          default: []
      required: []
    ClusterChange:
      title: ClusterChange
      description: 'Replicas on one cluster, over all feeds. Null means not bound, and 0 bound with no replica that is counted.


        It can both gain and lose: where feeds go different ways, or replicas change nodes.'
      type: object
      properties:
        cluster:
          type: string
        before:
          anyOf:
          - type: integer
          - type: 'null'
        after:
          anyOf:
          - type: integer
          - type: 'null'
        gained:
          type: integer
        lost:
          type: integer
      required:
      - cluster
      - before
      - after
      - gained
      - lost
    IndexBlock:
      title: IndexBlock
      description: The entries from offset `start` up to `end`. The latest of their times is `time`.
      type: object
      properties:
        start:
          type: integer
        end:
          type: integer
        time:
          type: number
        names:
          description: A big-endian CRC-32 of each subscription, namespace and cluster.
          type: string
          contentEncoding: base64
      required:
      - start
      - end
      - time
      - names
    Annotations:
      title: Annotations
      type: object
      properties:
        subsched/policy:
          description: As `spec.policy`, in JSON.
      required: []
    DividingScheduling:
      title: DividingScheduling
      type: object
      properties:
        type:
          anyOf:
          - enum:
            - ''
            - Dynamic
            - Static
          - type: 'null'
        dynamicDividing:
          anyOf:
          - $ref: '#/components/schemas/DynamicDividing'
          - type: 'null'
      required: []
    Subscriber:
      title: Subscriber
      type: object
      properties:
        clusterAffinity:
          anyOf:
          - $ref: '#/components/schemas/LabelSelector'
          - type: 'null'
        weight:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 2147483647
          - type: 'null'
        subGroupStrategy:
          anyOf:
          - $ref: '#/components/schemas/SubGroupStrategy'
          - type: 'null'
      required: []
    Toleration:
      title: Toleration
      type: object
      properties:
        key:
          anyOf:
          - type: string
          - type: 'null'
        operator:
          anyOf:
          - enum:
            - ''
            - Equal
            - Exists
          - type: 'null'
        value:
          type:
          - string
          - number
          - boolean
          - 'null'
        effect:
          anyOf:
          - enum:
            - ''
            - NoExecute
            - NoSchedule
            - PreferNoSchedule
          - type: 'null'
        tolerationSeconds:
          anyOf:
          - type: integer
            maximum: 9223372036854775807
          - type: 'null'
      required: []
    Feed:
      title: Feed
      type: object
      properties:
        apiVersion:
          type: string
          maxLength: 253
        kind:
          type: string
          maxLength: 253
        name:
          type: string
          maxLength: 253
        namespace:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        desiredReplicas:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 1000000
          - type: 'null'
        replicaRequirements:
          anyOf:
          - $ref: '#/components/schemas/ReplicaRequirements'
          - type: 'null'
      required:
      - apiVersion
      - kind
      - name
    SubscriptionPolicy:
      title: SubscriptionPolicy
      description: This scheduler's own settings. The annotation `subsched/policy` takes the same, as JSON.
      type: object
      properties:
        moves:
          anyOf:
          - enum:
            - Auto
            - Never
            - WhenNeeded
          - type: 'null'
        surgePercent:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 100
          - type: 'null'
        replicasPerCluster:
          anyOf:
          - $ref: '#/components/schemas/ReplicasPerCluster'
          - type: 'null'
        apartGroup:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        togetherGroup:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        gang:
          anyOf:
          - type: boolean
          - type: string
          - type: 'null'
      required: []
      additionalProperties: false
    AggregatedStatus:
      title: AggregatedStatus
      type: object
      properties:
        apiVersion:
          anyOf:
          - type: string
          - type: 'null'
        kind:
          anyOf:
          - type: string
          - type: 'null'
        namespace:
          anyOf:
          - type: string
          - type: 'null'
        name:
          anyOf:
          - type: string
          - type: 'null'
        feedStatusDetails:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/FeedStatusDetail'
          - type: 'null'
      required: []
    ResourceUsage:
      title: ResourceUsage
      type: object
      properties:
        cpuUsage:
          type:
          - string
          - number
          - 'null'
        memoryUsage:
          type:
          - string
          - number
          - 'null'
      required: []
    Condition:
      title: Condition
      type: object
      properties:
        type:
          anyOf:
          - type: string
          - type: 'null'
        status:
          type:
          - string
          - number
          - boolean
          - 'null'
      required: []
    PodTemplate:
      title: PodTemplate
      type: object
      properties:
        metadata:
          anyOf:
          - $ref: '#/components/schemas/PodMetadata'
          - type: 'null'
        spec:
          anyOf:
          - $ref: '#/components/schemas/PodSpec'
          - type: 'null'
      required: []
    Reference:
      title: Reference
      type: object
      properties:
        kind:
          type: string
          maxLength: 253
        name:
          type: string
          maxLength: 253
      required:
      - kind
      - name
    Requirement:
      title: Requirement
      type: object
      properties:
        key:
          type: string
        operator:
          enum:
          - DoesNotExist
          - Exists
          - Gt
          - In
          - Lt
          - NotIn
        values:
          type: array
          items:
            type: string
          default: []
      required:
      - key
      - operator
    DynamicDividing:
      title: DynamicDividing
      type: object
      properties:
        strategy:
          anyOf:
          - enum:
            - ''
            - Binpack
            - Spread
          - type: 'null'
        minClusters:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 2147483647
          - type: 'null'
        maxClusters:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 2147483647
          - type: 'null'
        preferredClusters:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/PreferredClusters'
          - type: 'null'
        topologySpreadConstraints:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/TopologySpreadConstraint'
            maxItems: 64
          - type: 'null'
      required: []
    LabelSelector:
      title: LabelSelector
      type: object
      properties:
        matchLabels:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - boolean
              - 'null'
          - type: 'null'
        matchExpressions:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Expression'
          - type: 'null'
        matchFields:
          description: Has no effect on placement. The decision's message names it.
      required: []
    SubGroupStrategy:
      title: SubGroupStrategy
      type: object
      properties:
        minClusters:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 2147483647
          - type: 'null'
      required: []
    ReplicaRequirements:
      title: ReplicaRequirements
      type: object
      properties:
        resources:
          anyOf:
          - $ref: '#/components/schemas/ResourceRequirements'
          - type: 'null'
        nodeSelector:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - boolean
              - 'null'
          - type: 'null'
        nodeName:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        tolerations:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Toleration'
          - type: 'null'
        affinity:
          anyOf:
          - type: object
            additionalProperties:
              description: Has no effect on placement. The decision's message names it.
          - type: 'null'
        topologySpreadConstraints:
          description: Has no effect on placement. The decision's message names it.
      required: []
    ReplicasPerCluster:
      title: ReplicasPerCluster
      type: object
      properties:
        min:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 1000000
          - type: 'null'
        max:
          anyOf:
          - type: integer
            minimum: 1
            maximum: 1000000
          - type: 'null'
      required: []
      additionalProperties: false
    FeedStatusDetail:
      title: FeedStatusDetail
      type: object
      properties:
        clusterId:
          type:
          - string
          - number
          - boolean
          - 'null'
        clusterName:
          type:
          - string
          - number
          - boolean
          - 'null'
        replicaStatus:
          anyOf:
          - $ref: '#/components/schemas/ReplicaStatus'
          - type: 'null'
      required: []
    PodMetadata:
      title: PodMetadata
      type: object
      properties:
        labels:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - boolean
              - 'null'
          - type: 'null'
      required: []
    PodSpec:
      title: PodSpec
      type: object
      properties:
        resources:
          anyOf:
          - $ref: '#/components/schemas/ResourceRequirements'
          - type: 'null'
        nodeSelector:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - boolean
              - 'null'
          - type: 'null'
        nodeName:
          anyOf:
          - type: string
            maxLength: 253
          - type: 'null'
        tolerations:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Toleration'
          - type: 'null'
        affinity:
          anyOf:
          - type: object
            additionalProperties:
              description: Has no effect on placement. The decision's message names it.
          - type: 'null'
        topologySpreadConstraints:
          description: Has no effect on placement. The decision's message names it.
        containers:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Container'
          - type: 'null'
        initContainers:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Container'
          - type: 'null'
        overhead:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - 'null'
          - type: 'null'
        resourceClaims:
          description: Has no effect on placement. The decision's message names it.
        priorityClassName:
          type:
          - string
          - number
          - boolean
          - 'null'
      required: []
    PreferredClusters:
      title: PreferredClusters
      type: object
      properties:
        preference:
          $ref: '#/components/schemas/Preference'
        weight:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 2147483647
          - type: 'null'
      required:
      - preference
    TopologySpreadConstraint:
      title: TopologySpreadConstraint
      type: object
      properties:
        topologyKey:
          type: string
          minLength: 1
        maxSkew:
          anyOf:
          - type: integer
            minimum: 1
            maximum: 2147483647
          - type: 'null'
        whenUnsatisfiable:
          anyOf:
          - enum:
            - ''
            - DoNotSchedule
            - ScheduleAnyway
          - type: 'null'
        labelSelector:
          description: Has no effect on placement. The decision's message names it.
        matchLabelKeys:
          description: Has no effect on placement. The decision's message names it.
        minDomains:
          description: Has no effect on placement. The decision's message names it.
        nodeAffinityPolicy:
          description: Has no effect on placement. The decision's message names it.
        nodeTaintsPolicy:
          description: Has no effect on placement. The decision's message names it.
      required:
      - topologyKey
    Expression:
      title: Expression
      type: object
      properties:
        key:
          type: string
        operator:
          enum:
          - DoesNotExist
          - Exists
          - In
          - NotIn
        values:
          anyOf:
          - type: array
            items:
              type:
              - string
              - number
              - boolean
              - 'null'
          - type: 'null'
      required:
      - key
      - operator
    ResourceRequirements:
      title: ResourceRequirements
      type: object
      properties:
        requests:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - 'null'
          - type: 'null'
        limits:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - 'null'
          - type: 'null'
        claims:
          description: Has no effect on placement. The decision's message names it.
      required: []
    ReplicaStatus:
      title: ReplicaStatus
      type: object
      properties:
        readyReplicas:
          anyOf:
          - type: integer
            minimum: 0
            maximum: 2147483647
          - type: 'null'
      required: []
    Container:
      title: Container
      type: object
      properties:
        resources:
          anyOf:
          - $ref: '#/components/schemas/ResourceRequirements'
          - type: 'null'
        restartPolicy:
          anyOf:
          - type: string
          - type: 'null'
        ports:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/ContainerPort'
          - type: 'null'
      required: []
    Preference:
      title: Preference
      type: object
      properties:
        matchLabels:
          anyOf:
          - type: object
            additionalProperties:
              type:
              - string
              - number
              - boolean
              - 'null'
          - type: 'null'
        matchExpressions:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Comparison'
          - type: 'null'
        matchFields:
          description: Has no effect on placement. The decision's message names it.
      required: []
    ContainerPort:
      title: ContainerPort
      type: object
      properties:
        hostPort:
          description: Has no effect on placement. The decision's message names it.
      required: []
    Comparison:
      title: Comparison
      type: object
      properties:
        key:
          type: string
        operator:
          enum:
          - DoesNotExist
          - Exists
          - Gt
          - In
          - Lt
          - NotIn
        values:
          anyOf:
          - type: array
            items:
              type:
              - string
              - number
              - boolean
              - 'null'
          - type: 'null'
      required:
      - key
      - operator
