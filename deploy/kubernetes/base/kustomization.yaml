apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - autoscaler.yaml
  - deployment.yaml
  - disruption-budget.yaml
  - http-service.yaml
  - network-policy.yaml
  - service.yaml
labels:
  - pairs:
      app.kubernetes.io/name: adaptpool
      app.kubernetes.io/component: server
    includeSelectors: true
