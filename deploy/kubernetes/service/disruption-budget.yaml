apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: carpool
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: carpool}
  maxUnavailable: 1
  # A database outage makes every replica unready, which must not block the draining of nodes.
  unhealthyPodEvictionPolicy: AlwaysAllow
