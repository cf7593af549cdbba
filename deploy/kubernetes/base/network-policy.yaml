# Who may reach the servers. The kubelet's probes need no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: adaptpool
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: adaptpool
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: grpc
        - port: http
      from:
        - podSelector:
            # Kustomize would add the servers' own labels to a matchLabels here.
            matchExpressions:
              - key: adaptpool-client
                operator: In
                values: ["true"]
    - ports:
        - port: metrics
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
