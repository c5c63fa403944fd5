apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: controller}
    spec:
      volumes:
      - name: pki
        secret: {secretName: controller-pki, defaultMode: 0440}
      containers:
      - name: controller
        image: skiff:dev
        imagePullPolicy: Never
        workingDir: /pki
        args:
        - controller
        - --kubeconfig=kubeconfig
        - --tls-cert-file=serving.crt
        - --tls-private-key-file=serving.key
        - --client-ca-file=ca.crt
        - --root-ca-file=ca.crt
        - --service-account-private-key-file=service-account.key
        - --cluster-signing-cert-file=ca.crt
        - --cluster-signing-key-file=ca.key
        - --allocate-node-cidrs
        - --cluster-cidr=10.128.0.0/9
        ports:
        - {name: https, containerPort: 10257}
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
          requests: {cpu: 50m, memory: 32Mi}
        volumeMounts:
        - {name: pki, mountPath: /pki, readOnly: true}
