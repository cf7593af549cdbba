# Pools features/ into pooled/, on the PersistentVolumeClaim adaptpool-data, through the replicas.
# It sends only names, so the replicas must be those of ../source.
apiVersion: batch/v1
kind: Job
metadata:
  name: adaptpool-batch
spec:
  backoffLimit: 3
  # Status 2 is wrong usage, which no retry mends.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes:
          operator: In
          values: [2]
  template:
    metadata:
      labels:
        adaptpool-client: "true"
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # Set these to a user who may read features/ and write pooled/. An fsGroup would make the
        # kubelet rewrite the group and mode of every file on the volume.
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: pool
          image: adaptpool:0.3.0
          workingDir: /data
          command: [adaptpool, pool]
          # With --skip-existing, a second try goes on where the first one stopped.
          args:
            - --op=avg2d
            - --size=7
            - --server=dns:///adaptpool:50051
            - --source=features=features
            - --skip-existing
            - features
            - -o
            - pooled
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: "1"
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: adaptpool-data
