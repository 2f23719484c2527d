# Carpool as a shared service. Its pods wait for three Secrets that you make; see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  - autoscaler.yaml
  - network-policy.yaml
# The name gains a hash of the content, so a changed config rolls the pods.
configMapGenerator:
  - name: carpool
    files: [carpool.yaml]
# The reserved domain can never be pulled from: replace it in your overlay.
images:
  - {name: carpool, newName: registry.invalid/carpool, newTag: 0.1.0}
