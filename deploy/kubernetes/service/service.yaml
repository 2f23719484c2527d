apiVersion: v1
kind: Service
metadata:
  name: carpool
spec:
  selector: {app.kubernetes.io/name: carpool}
  ports:
    - {name: grpc, port: 5051, targetPort: grpc, appProtocol: tls}
    - {name: http, port: 5080, targetPort: http, appProtocol: https}
