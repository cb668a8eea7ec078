apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  # No `replicas`: the autoscaler owns that number, and each apply would reset it.
  selector:
    matchLabels: {app.kubernetes.io/name: retinue, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: retinue, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pod's pause process becomes the init.
      shareProcessNamespace: true
      # Time to finish the turn or the command in hand, before its task moves to another worker.
      terminationGracePeriodSeconds: 180
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: retinue, app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: retinue
          args:
            - worker
            - --connect=tcp://orchestrator:7411
            - --secret-file=/run/secrets/retinue/join-secret
            - --workspace=/workspace
            - --status-file=/tmp/status
            # A running task stays on its worker. With a limit, the rest queue, and a new pod has work at once.
            - --capacity=64
          workingDir: /workspace
          startupProbe:
            exec: {command: [test, -e, /tmp/status]}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            exec: {command: [grep, -qx, joined, /tmp/status]}
            periodSeconds: 5
            timeoutSeconds: 5
          # A worker that waits for the orchestrator is alive. One whose event loop is stuck is not.
          livenessProbe:
            exec: {command: [sh, -c, "find /tmp/status -mmin -1 | grep -q ."]}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: join, mountPath: /run/secrets/retinue, readOnly: true}
            - {name: workspace, mountPath: /workspace}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: join, secret: {secretName: retinue-join}}
        - {name: workspace, persistentVolumeClaim: {claimName: workspace}}
        - {name: tmp, emptyDir: {sizeLimit: 10Gi}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 50%
  # No worker is ready while the orchestrator is away, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: retinue, app.kubernetes.io/component: worker}
