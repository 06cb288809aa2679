# See deploy/kubernetes/README.md.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: saccade
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  # Without autoSelect, it takes only the services that name it, and none of another runtime's.
  supportedModelFormats:
    - {name: pytorch}
    - {name: triton}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: saccade
      imagePullPolicy: IfNotPresent
      # KServe calls the model by the InferenceService's name, whatever its files are called.
      args: [serve, /mnt/models, "--model-name={{.Name}}"]
      env:
        - {name: SACCADE_LISTEN, value: "0.0.0.0:8080"}
        - {name: SACCADE_TOKEN_FILE, value: /etc/saccade/tokens}
        # A Secret's file changes with no signal.
        - {name: SACCADE_WATCH, value: "true"}
        # Prometheus sends no token to a pod that it finds by its annotations.
        - {name: SACCADE_PUBLIC_METRICS, value: "true"}
        - {name: SACCADE_STRICT, value: "true"}
        - {name: SACCADE_DRAIN_TIMEOUT_S, value: "60"}
        - {name: SACCADE_LOG_FORMAT, value: json}
        - {name: SACCADE_MAX_SPILL, value: 4G}
      ports:
        # The name has gateways and Knative use HTTP/2, which carries both REST and gRPC.
        - {name: h2c, containerPort: 8080, protocol: TCP}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 2
      # It succeeds while the model loads, so no startup probe is needed.
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 3
      resources:
        requests: {cpu: "2", memory: 4Gi}
        limits: {cpu: "2", memory: 4Gi}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        # The group of the Secret's file, since a runtime cannot set fsGroup.
        runAsGroup: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
      volumeMounts:
        - {name: scratch, mountPath: /tmp}
        - {name: tokens, mountPath: /etc/saccade, readOnly: true}
  volumes:
    - name: scratch
      emptyDir: {sizeLimit: 8Gi}
    # No pod starts until you have made this Secret.
    - name: tokens
      secret: {secretName: saccade-tokens, defaultMode: 288} # 0440
