apiVersion: apps/v1
kind: Deployment
metadata:
  name: adaptpool
spec:
  # The autoscaler sets the replicas. A number here would undo its choice at each apply.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      automountServiceAccountToken: false
      # Service links would put ADAPTPOOL_* variables among the server's settings.
      enableServiceLinks: false
      # Longer than the preStop sleep and the drain timeout together.
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: adaptpool
      containers:
        - name: server
          image: adaptpool:0.3.0
          env:
            - name: ADAPTPOOL_HTTP_LISTEN
              value: 0.0.0.0:8000
            - name: ADAPTPOOL_METRICS_LISTEN
              value: 0.0.0.0:9090
            - name: ADAPTPOOL_LOG_FORMAT
              value: json
            - name: ADAPTPOOL_DRAIN_TIMEOUT
              value: 30s
            # So that clients soon find the replicas that the autoscaler adds, and leave a pod that
            # is stopping within its preStop sleep.
            - name: ADAPTPOOL_MAX_CONNECTION_AGE
              value: 30s
            # So that --max-calls whole messages fit in the message memory.
            - name: ADAPTPOOL_MAX_MESSAGE_SIZE
              value: 8MiB
          ports:
            - name: grpc
              containerPort: 50051
            - name: http
              containerPort: 8000
            - name: health
              containerPort: 50052
            - name: metrics
              containerPort: 9090
          # The server follows these limits: 2 threads, and a budget of 2 GiB.
          resources:
            limits:
              cpu: "2"
              memory: 4Gi
            requests:
              cpu: "2"
              memory: 4Gi
          readinessProbe:
            grpc:
              port: 50052
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc:
              port: 50052
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # Keeps serving while DNS may still give the pod's address, which is for 30 s, and until
            # the connections in use have reached their age.
            preStop:
              sleep:
                seconds: 35
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
