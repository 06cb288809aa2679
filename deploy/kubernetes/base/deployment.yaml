apiVersion: apps/v1
kind: Deployment
metadata:
  name: saccade
spec:
  replicas: 2
  progressDeadlineSeconds: 1200
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
        prometheus.io/path: /metrics
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # More than the preStop sleep and the drain together.
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        # Makes the Secret's file readable by the daemon's group.
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: saccade
      containers:
        - name: saccade
          image: saccade
          imagePullPolicy: IfNotPresent
          args: [serve, /models, --builtin-if-empty]
          env:
            - {name: SACCADE_LISTEN, value: "0.0.0.0:8000"}
            - {name: SACCADE_TOKEN_FILE, value: /etc/saccade/tokens}
            # A Secret's file changes with no signal.
            - {name: SACCADE_WATCH, value: "true"}
            # Prometheus sends no token to a pod that it finds by its annotations.
            - {name: SACCADE_PUBLIC_METRICS, value: "true"}
            # A pod with a bad model then stops a rollout, and the old pods serve on.
            - {name: SACCADE_STRICT, value: "true"}
            - {name: SACCADE_DRAIN_TIMEOUT_S, value: "60"}
            - {name: SACCADE_LOG_FORMAT, value: json}
            # Less than the volume's limit, at which the pod would be evicted.
            - {name: SACCADE_MAX_SPILL, value: 4G}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          lifecycle:
            # Nodes go on routing to a deleted pod for a while, so SIGTERM waits for them.
            preStop:
              sleep: {seconds: 10}
          # The daemon takes its threads and its memory from the limits.
          resources:
            requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 1Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: tokens, mountPath: /etc/saccade, readOnly: true}
      volumes:
        - name: scratch
          emptyDir: {sizeLimit: 8Gi}
        # No pod starts until you have made this Secret.
        - name: tokens
          secret: {secretName: saccade-tokens, defaultMode: 288} # 0440
