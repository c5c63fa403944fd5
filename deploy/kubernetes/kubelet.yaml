apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubelet
spec:
  # It holds no election, so two must never run at once.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: kubelet}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kubelet}
    spec:
      volumes:
      - name: pki
        secret: {secretName: kubelet-pki, defaultMode: 0440}
      containers:
      - name: kubelet
        image: skiff:dev
        imagePullPolicy: Never
        workingDir: /pki
        args:
        - kubelet
        - --kubeconfig=kubeconfig
        - --tls-cert-file=serving.crt
        - --tls-private-key-file=serving.key
        - --client-ca-file=ca.crt
        - --advertise-host=kubelet
        - --nodes=3
        ports:
        - {name: https, containerPort: 10250}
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
---
# The inner apiserver reads logs and metrics here.
apiVersion: v1
kind: Service
metadata:
  name: kubelet
spec:
  selector: {app.kubernetes.io/name: kubelet}
  ports:
  - {name: https, port: 10250}
