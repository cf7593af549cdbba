# The replicas of `base`, which read features/ on the claim adaptpool-data for themselves.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: deployment.yaml
