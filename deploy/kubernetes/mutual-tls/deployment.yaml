apiVersion: apps/v1
kind: Deployment
metadata:
  name: adaptpool
spec:
  template:
    spec:
      securityContext:
        # Lets the server read the Secret, which is this pod's only volume.
        fsGroup: 65532
      containers:
        - name: server
          env:
            - name: ADAPTPOOL_TLS_CERT
              value: /tls/tls.crt
            - name: ADAPTPOOL_TLS_KEY
              value: /tls/tls.key
            - name: ADAPTPOOL_TLS_CLIENT_CA
              value: /tls/ca.crt
          volumeMounts:
            # The whole Secret: files mounted with subPath would never be renewed.
            - name: tls
              mountPath: /tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: adaptpool-tls
            defaultMode: 0440
