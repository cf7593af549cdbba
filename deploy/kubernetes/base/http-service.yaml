# HTTP clients take the first address that DNS gives, may keep it for long, and do not retry. A
# cluster IP never changes, and sends each new connection to a pod that is ready.
apiVersion: v1
kind: Service
metadata:
  name: adaptpool-http
spec:
  ports:
    - name: http
      port: 8000
      targetPort: http
