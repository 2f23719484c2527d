# In: pods of this namespace that carry the label. Out: DNS and PostgreSQL's port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: carpool
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: carpool}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {carpool-client: "true"}
      ports: [{port: grpc}, {port: http}]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 5432}]
