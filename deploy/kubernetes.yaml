# Two schedulers beside an existing Kafka and Redis. Set the image and the two addresses: see docs/deploying.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: subsched
data:
  config.yaml: |
    queue: {order: priority}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: subsched
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}  # a warm standby is there before the leader goes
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
      automountServiceAccountToken: false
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
          env:
            - {name: SUBSCHED_KAFKA, value: "kafka:9092"}
            - {name: SUBSCHED_REDIS, value: "redis://redis:6379"}
            - {name: SUBSCHED_FLEET, value: default}
            - {name: SUBSCHED_HTTP, value: "0.0.0.0:8080"}
            - {name: SUBSCHED_CONFIG, value: /etc/subsched/config.yaml}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: SUBSCHED_INSTANCE, value: "http://$(POD_IP):8080"}  # where a standby asks it, while it leads
            - {name: SUBSCHED_TOKEN_FILE, value: /run/subsched/token}
            # - {name: SUBSCHED_READ_ONLY_TOKEN_FILE, value: /run/subsched/read-only-token}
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
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/subsched, readOnly: true}
            - {name: tokens, mountPath: /run/subsched, readOnly: true}  # no subPath, or a rotation is not seen
      volumes:
        - name: config
          configMap: {name: subsched}
        - name: tokens
          secret: {secretName: subsched}
---
apiVersion: v1
kind: Service
metadata:
  name: subsched
  labels:
    app.kubernetes.io/name: subsched
spec:
  selector:
    app.kubernetes.io/name: subsched
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: subsched
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: subsched
