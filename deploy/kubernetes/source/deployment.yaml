apiVersion: apps/v1
kind: Deployment
metadata:
  name: adaptpool
spec:
  template:
    spec:
      containers:
        - name: server
          env:
            # Every pod that may call the replicas may read this folder.
            - name: ADAPTPOOL_SOURCE
              value: features=/data/features
          volumeMounts:
            - name: data
              mountPath: /data
              readOnly: true
      volumes:
        # Pods on several nodes mount it, so its access mode must be ReadWriteMany.
        - name: data
          persistentVolumeClaim:
            claimName: adaptpool-data
            readOnly: true
