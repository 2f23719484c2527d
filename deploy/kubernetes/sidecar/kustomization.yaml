# Carpool beside your application, reached through shared memory; see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
configMapGenerator:
  - name: carpool-sidecar
    files: [carpool.yaml]
# The reserved domain can never be pulled from: replace it in your overlay.
images:
  - {name: carpool, newName: registry.invalid/carpool, newTag: 0.1.0}
