apiVersion: apps/v1
kind: Deployment
metadata:
  name: orchestrator
spec:
  # One process owns the journal. The old one stops before the new one starts, and the new one resumes its runs.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: retinue, app.kubernetes.io/component: orchestrator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: retinue, app.kubernetes.io/component: orchestrator}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      # A volume's top belongs to root, and git wants its repository to be the user's own.
      initContainers:
        - name: folders
          image: retinue
          command: [mkdir, -p, /workspace/repo]
          workingDir: /
          volumeMounts:
            - {name: workspace, mountPath: /workspace}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      # The pod's pause process becomes the init, which reaps what MCP servers leave behind.
      shareProcessNamespace: true
      containers:
        - name: orchestrator
          image: retinue
          args:
            - serve
            - --config=/etc/retinue/config.yaml
            - --workspace=/workspace/repo
            - --host=0.0.0.0
            - --workers=0
            - --listen=tcp://0.0.0.0:7411
            - --secret-file=/run/secrets/retinue/join-secret
          workingDir: /workspace
          env:
            - {name: RETINUE_HOME, value: /var/lib/retinue/home}
          envFrom:
            - secretRef: {name: retinue-env}
          ports:
            - {name: http, containerPort: 7410}
            - {name: bus, containerPort: 7411}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/retinue, readOnly: true}
            - {name: join, mountPath: /run/secrets/retinue, readOnly: true}
            - {name: journal, mountPath: /var/lib/retinue}
            - {name: workspace, mountPath: /workspace}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: config}}
        - {name: join, secret: {secretName: retinue-join}}
        - {name: journal, persistentVolumeClaim: {claimName: journal}}
        - {name: workspace, persistentVolumeClaim: {claimName: workspace}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: orchestrator
spec:
  selector: {app.kubernetes.io/name: retinue, app.kubernetes.io/component: orchestrator}
  ports:
    - {name: http, port: 7410, targetPort: http}
    - {name: bus, port: 7411, targetPort: bus}
