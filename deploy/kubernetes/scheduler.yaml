apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scheduler}
    spec:
      volumes:
      - name: pki
        secret: {secretName: scheduler-pki, defaultMode: 0440}
      containers:
      - name: scheduler
        image: skiff:dev
        imagePullPolicy: Never
        workingDir: /pki
        args:
        - scheduler
        - --kubeconfig=kubeconfig
        - --tls-cert-file=serving.crt
        - --tls-private-key-file=serving.key
        - --client-ca-file=ca.crt
        ports:
        - {name: https, containerPort: 10259}
        startupProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          periodSeconds: 1
          failureThreshold: 300
        livenessProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: https, scheme: HTTPS}
          periodSeconds: 2
          timeoutSeconds: 3
        resources:
          requests: {cpu: 20m, memory: 32Mi}
        volumeMounts:
        - {name: pki, mountPath: /pki, readOnly: true}
