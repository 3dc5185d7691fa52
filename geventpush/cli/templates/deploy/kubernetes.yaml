# Two daemons and their Service. kustomization.yaml makes the ConfigMap and the Secret.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: geventpush
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: geventpush}
  template:
    metadata:
      labels: {app.kubernetes.io/name: geventpush}
    spec:
      # This covers the wait in preStop, and then `request_timeout` plus 15 s to settle what is in flight.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: geventpush
          image: geventpush
          envFrom:
            - secretRef: {name: geventpush}
          ports:
            - {name: http, containerPort: 8088}
          # /livez does not depend on Redis, since a restart would not mend Redis.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              # The Service needs a moment to stop sending callers here.
              exec: {command: [sleep, "5"]}
          resources:
            # A daemon fills one core while it sends. Its threads for SQLite and large bodies add a little.
            requests: {cpu: "1", memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/geventpush, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: geventpush}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: geventpush
spec:
  selector: {app.kubernetes.io/name: geventpush}
  ports:
    - {name: http, port: 8088, targetPort: http}
