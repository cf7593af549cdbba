# Scales by CPU, which both receiving and pooling use. Memory would mislead: a server keeps freed pages.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: adaptpool
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: adaptpool
  minReplicas: 3
  maxReplicas: 12
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 60
