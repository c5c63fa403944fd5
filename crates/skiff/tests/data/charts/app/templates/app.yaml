apiVersion: v1
kind: Secret
metadata: {name: settings}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers: [{name: app, image: app, envFrom: [{secretRef: {name: {{ .Values.secret }}}}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: check, annotations: {helm.sh/hook: test}}
spec:
  restartPolicy: Never
  containers: [{name: check, image: busybox, command: [sh, -c, {{ quote .Values.test }}]}]
