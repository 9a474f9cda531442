# Two schedulers on a Clusternet hub, with no Kafka and no Redis. Set the image: see docs/clusternet.md.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetquotas.subsched.io
spec:
  group: subsched.io
  scope: Namespaced
  names: {kind: FleetQuota, plural: fleetquotas, singular: fleetquota}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: What one namespace may reserve over the whole fleet, and what it can be sure of.
          properties:
            spec:
              type: object
              properties:
                hard:
                  type: object
                  description: Quantities by resource name, as in a ResourceQuota.
                  additionalProperties: {x-kubernetes-int-or-string: true}
                guaranteed:
                  type: object
                  description: What no other namespace may evict, by resource name.
                  additionalProperties: {x-kubernetes-int-or-string: true}
                preemptWithin: {type: boolean}
                maxPriority: {type: integer, format: int32}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: subsched
  namespace: clusternet-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: subsched
rules:
  - apiGroups: [apps.clusternet.io]
    resources: [subscriptions, feedinventories, manifests]
    verbs: [list, watch]
  - apiGroups: [apps.clusternet.io]
    resources: [subscriptions/status]
    verbs: [patch]
  - apiGroups: [clusters.clusternet.io]
    resources: [managedclusters]
    verbs: [list, watch, patch]  # patch keeps cordons and drains, and is needed only with --embedded
  - apiGroups: [subsched.io]
    resources: [fleetquotas]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: subsched
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: subsched}
subjects:
  - {kind: ServiceAccount, name: subsched, namespace: clusternet-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: subsched
  namespace: clusternet-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]  # RBAC cannot limit this by name
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [clusternet-scheduler, subsched]  # the second is held while no profile is named `default`
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: subsched
  namespace: clusternet-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: subsched}
subjects:
  - {kind: ServiceAccount, name: subsched, namespace: clusternet-system}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: subsched
  namespace: clusternet-system
data:
  config.yaml: |
    profiles: [{schedulerName: default}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: subsched
  namespace: clusternet-system
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: subsched
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      serviceAccountName: subsched
      enableServiceLinks: false  # they would add SUBSCHED_* variables of their own
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: subsched
          image: subsched:0.2.0
          args: [serve, --embedded, --hub]
          env:
            - {name: SUBSCHED_HTTP, value: "0.0.0.0:8080"}
            - {name: SUBSCHED_CONFIG, value: /etc/subsched/config.yaml}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: SUBSCHED_INSTANCE, value: "http://$(POD_IP):8080"}  # where a standby asks it, while it leads
            - name: SUBSCHED_TOKEN  # without the Secret, only health and metrics are served
              valueFrom:
                secretKeyRef: {name: subsched, key: token, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:  # the first start on a new kind of processor compiles the kernels
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/subsched, readOnly: true}
      volumes:
        - name: config
          configMap: {name: subsched}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: subsched
  namespace: clusternet-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: subsched
