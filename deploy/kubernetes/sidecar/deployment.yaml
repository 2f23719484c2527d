apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: app}
  template:
    metadata:
      labels: {app.kubernetes.io/name: app}
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      # An init container that always restarts begins before the application, and ends after it.
      initContainers:
        - name: carpool
          restartPolicy: Always
          image: carpool
          command: [carpoold]
          args: [--config, /etc/carpool/carpool.yaml, --log-format, json]
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: carpool-database, key: DATABASE_URL}
            # Unless the URL says otherwise, the database must prove who it is.
            - {name: PGSSLMODE, value: verify-full}
            - {name: PGSSLROOTCERT, value: /run/secrets/carpool/database/ca.crt}
          # No port is open, so the probes use the ring. `describe` needs no database.
          startupProbe:
            exec:
              command: [carpool, --shm, /run/carpool/carpool.sock, describe]
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            exec:
              command: [carpool, --shm, /run/carpool/carpool.sock, describe]
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsUser: 10001
            runAsGroup: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/carpool}
            - {name: config, mountPath: /etc/carpool, readOnly: true}
            - {name: database, mountPath: /run/secrets/carpool/database, readOnly: true}
      containers:
        # Stands in for your application, which needs only the mount.
        - name: app
          image: carpool
          command: [sh, -c, "trap exit TERM INT; while sleep 1; do :; done"]
          readinessProbe:
            exec:
              command: [carpool, --shm, /run/carpool/carpool.sock, get, prices, "1"]
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsUser: 10002
            runAsGroup: 10002
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/carpool, readOnly: true}
      volumes:
        # Holds only the socket. The rings are passed over it, as a descriptor.
        - name: socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: config
          configMap: {name: carpool-sidecar}
        - name: database
          secret:
            secretName: carpool-database
            items: [{key: ca.crt, path: ca.crt}]
            optional: true
