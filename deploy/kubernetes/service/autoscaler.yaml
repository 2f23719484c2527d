apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: carpool
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: carpool}
  minReplicas: 3
  # Each replica takes max_connections of PostgreSQL's; see docs/deployment.md before raising it.
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
  # A new replica gets its share only as connections age, so wait that long before adding another.
  behavior:
    scaleUp:
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
