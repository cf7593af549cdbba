# Headless: a cluster IP would pin each client's one connection to one pod. DNS lists every ready
# pod instead, and the clients spread their calls over them.
apiVersion: v1
kind: Service
metadata:
  name: adaptpool
spec:
  clusterIP: None
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
      appProtocol: grpc
    - name: http
      port: 8000
      targetPort: http
    - name: metrics
      port: 9090
      targetPort: metrics
