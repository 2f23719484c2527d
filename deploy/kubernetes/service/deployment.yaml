apiVersion: apps/v1
kind: Deployment
metadata:
  name: carpool
spec:
  # The autoscaler sets `replicas`.
  selector:
    matchLabels: {app.kubernetes.io/name: carpool}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  # As long as drain_delay, so that leaving pods, which still hold connections, do not pile up.
  minReadySeconds: 10
  template:
    metadata:
      labels: {app.kubernetes.io/name: carpool}
    spec:
      # Above drain_delay, the longest pipeline timeout and 5 s for the last answers.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: carpool}
      containers:
        - name: carpool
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
          ports:
            - {name: grpc, containerPort: 5051}
            - {name: http, containerPort: 5080}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          # Never /readyz: a restart does not bring a database back.
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          # No limit on CPU: a throttled replica holds up every batch that it has in flight.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          # Whole volumes, since a subPath would not see a rotated Secret.
          volumeMounts:
            - {name: config, mountPath: /etc/carpool, readOnly: true}
            - {name: tls, mountPath: /run/secrets/carpool/tls, readOnly: true}
            - {name: tokens, mountPath: /run/secrets/carpool/tokens, readOnly: true}
            - {name: database, mountPath: /run/secrets/carpool/database, readOnly: true}
      volumes:
        - name: config
          configMap: {name: carpool}
        - name: tls
          secret: {secretName: carpool-tls, defaultMode: 0440}
        - name: tokens
          secret: {secretName: carpool-tokens, defaultMode: 0440}
        - name: database
          secret:
            secretName: carpool-database
            items: [{key: ca.crt, path: ca.crt}]
            optional: true
