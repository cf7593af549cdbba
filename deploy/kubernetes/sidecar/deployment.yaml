# An application with a server of its own. Tensors pass in memory whose descriptors cross the sockets,
# so the two containers share only a folder, and the server opens no port.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: adaptpool-sidecar
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # Service links would put ADAPTPOOL_* variables among the server's settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # One user for both containers, since only the sockets' owner may connect. Any will do.
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: adaptpool
          image: adaptpool:0.3.0
          # Makes it a sidecar: ready before the application starts, and stopped after it.
          restartPolicy: Always
          env:
            - name: ADAPTPOOL_LISTEN
              value: unix:/run/adaptpool/socket
            # Empty, to close the image's health port.
            - name: ADAPTPOOL_HEALTH_LISTEN
              value: ""
            - name: ADAPTPOOL_LOG_FORMAT
              value: json
          # The server follows these limits: 2 threads, a budget of 2 GiB, and 1 GiB of shared memory.
          resources:
            limits:
              cpu: "2"
              memory: 4Gi
            requests:
              cpu: "1"
              memory: 4Gi
          startupProbe:
            exec:
              command: [adaptpool, health, --server, "unix:/run/adaptpool/socket"]
            periodSeconds: 1
            timeoutSeconds: 6
            failureThreshold: 30
          livenessProbe:
            exec:
              command: [adaptpool, health, --server, "unix:/run/adaptpool/socket"]
            timeoutSeconds: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: sockets
              mountPath: /run/adaptpool
      containers:
        # Yours. The memory that it shares counts against its own limit.
        - name: application
          image: application
          env:
            - name: ADAPTPOOL_SERVER
              value: unix:/run/adaptpool/socket
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: sockets
              mountPath: /run/adaptpool
              readOnly: true
      volumes:
        - name: sockets
          emptyDir: {}
