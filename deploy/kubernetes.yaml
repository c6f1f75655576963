# Push the image that the Dockerfile builds, name it below, and give it your PostgreSQL and keys:
#   kubectl create secret generic fewshot \
#     --from-literal FEWSHOT_DATABASE_URL=postgresql://… --from-literal FEWSHOT_API_KEYS=owner:key
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fewshot
spec:
  replicas: 2
  selector:
    matchLabels: { app: fewshot }
  template:
    metadata:
      labels: { app: fewshot }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8000" }
    spec:
      enableServiceLinks: false # the Service would set FEWSHOT_PORT to tcp://…
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: fewshot
          image: fewshot:0.1.0
          ports: [{ name: http, containerPort: 8000 }]
          envFrom: [{ secretRef: { name: fewshot } }]
          env:
            - { name: FEWSHOT_PRECISION, value: int8 } # so that unlike machines agree
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { cpu: "2", memory: 3Gi }
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 10 }
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } } # lets the Service stop sending first
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: uploads, mountPath: /tmp }]
      volumes: [{ name: uploads, emptyDir: { sizeLimit: 4Gi } }]
---
apiVersion: v1
kind: Service
metadata:
  name: fewshot
spec:
  selector: { app: fewshot }
  ports: [{ name: http, port: 8000, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fewshot
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: fewshot }
