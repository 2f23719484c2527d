# The shared service, the sidecar and a throwaway PostgreSQL. make-secrets.sh fills secrets/.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: carpool-trial
resources:
  - namespace.yaml
  - postgres.yaml
  - ../service
  - ../sidecar
configMapGenerator:
  - name: postgres-init
    files: [init.sql]
secretGenerator:
  - name: postgres
    envs: [secrets/postgres.env]
  - name: carpool-database
    envs: [secrets/database.env]
  - name: carpool-tokens
    files: [secrets/tokens/app.token]
  - name: carpool-tls
    type: kubernetes.io/tls
    files: [secrets/tls/tls.crt, secrets/tls/tls.key]
# The image as `docker build` names it, loaded into a cluster on one small machine.
images:
  - {name: registry.invalid/carpool, newName: localhost/carpool}
patches:
  - target: {kind: Deployment, name: carpool}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources/requests
        value: {cpu: 250m, memory: 128Mi}
