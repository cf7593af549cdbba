apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
labels:
  - pairs:
      app.kubernetes.io/name: adaptpool
      app.kubernetes.io/component: batch
    includeTemplates: true
