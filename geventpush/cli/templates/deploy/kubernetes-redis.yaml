# One Redis on a volume. To use a Redis of your own, take this file out of kustomization.yaml, and
# change [redis] in container.toml.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: geventpush-redis
spec:
  serviceName: geventpush-redis
  selector:
    matchLabels: {app.kubernetes.io/name: geventpush-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: geventpush-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4-alpine
          # Redis has the only copy of the queue, so it writes an append-only file and evicts nothing.
          args:
            [redis-server, --requirepass, $(REDIS_PASSWORD), --appendonly, "yes", --save, "",
             --maxmemory, 2gb, --maxmemory-policy, noeviction]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: geventpush, key: REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          livenessProbe:
            tcpSocket: {port: redis}
          resources:
            # Rewriting the append-only file can take as much memory again as the data.
            requests: {cpu: 500m, memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: geventpush-redis
spec:
  selector: {app.kubernetes.io/name: geventpush-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
