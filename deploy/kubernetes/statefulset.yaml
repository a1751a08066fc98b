# A StatefulSet's pods keep their names across restarts. The configs use them as writer_id and instance_id.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: foz
  labels: { app.kubernetes.io/name: foz }
spec:
  serviceName: foz
  replicas: 2
  # A stuck pod is not ready. Under the default policy, it would keep later pods from starting.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: foz }
  template:
    metadata:
      labels: { app.kubernetes.io/name: foz }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "4195"
        prometheus.io/path: /metrics
    spec:
      terminationGracePeriodSeconds: 75 # must be longer than the configs' shutdown_timeout
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: foz
          image: foz
          args: [ run, replica.yaml ] # or lake.yaml
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          envFrom:
            - configMapRef: { name: foz-settings }
            - secretRef: { name: foz-secrets }
          ports:
            - { name: http, containerPort: 4195 }
          # Allows time for a function to download and compile its modules.
          startupProbe:
            httpGet: { path: /ping, port: http }
            periodSeconds: 2
            failureThreshold: 150
          # This doesn't use /ready, because a restart doesn't fix a stuck message.
          livenessProbe:
            httpGet: { path: /ping, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 1Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ ALL ] }
          volumeMounts:
            - { name: config, mountPath: /etc/foz, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: foz-config }
        - name: tmp
          emptyDir: {}
