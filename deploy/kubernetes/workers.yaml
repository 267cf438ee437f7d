apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamdedup
spec:
  replicas: 2  # no more than the input has partitions
  selector:
    matchLabels: &labels {app.kubernetes.io/name: streamdedup}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: *labels
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      terminationGracePeriodSeconds: 20  # a worker leaves within 8
      # A Service named streamdedup would set STREAMDEDUP_* variables that are no settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: worker
          image: streamdedup
          args: [worker, --config, /etc/streamdedup/settings.toml]
          ports:
            - {name: metrics, containerPort: 9464}
          # The endpoints answer before the state is loaded, so a large one needs no longer probe.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}  # none for CPU: a throttled worker holds the write lease longer
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: settings, mountPath: /etc/streamdedup, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/streamdedup, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: streamdedup}}
        - {name: secrets, secret: {secretName: streamdedup, optional: true}}
        - {name: tmp, emptyDir: {sizeLimit: 64Mi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamdedup
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamdedup}
