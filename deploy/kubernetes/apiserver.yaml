apiVersion: apps/v1
kind: Deployment
metadata:
  name: apiserver
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: apiserver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: apiserver}
    spec:
      volumes:
      - name: pki
        secret: {secretName: apiserver-pki, defaultMode: 0440}
      # An apiserver that finds no etcd exits, and would then wait out a growing back-off.
      initContainers:
      - name: wait-for-etcd
        image: skiff-etcd:dev
        imagePullPolicy: Never
        workingDir: /pki
        command: [etcdctl, get, health]
        args:
        - --endpoints=https://etcd:2379
        - --cacert=etcd-ca.crt
        - --cert=etcd-client.crt
        - --key=etcd-client.key
        - --command-timeout=30s
        resources:
          requests: {cpu: 10m, memory: 32Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: pki, mountPath: /pki, readOnly: true}
      containers:
      - name: apiserver
        image: skiff:dev
        imagePullPolicy: Never
        workingDir: /pki
        args:
        - apiserver
        - --etcd-servers=https://etcd:2379
        - --tls-cert-file=serving.crt
        - --tls-private-key-file=serving.key
        - --client-ca-file=ca.crt
        - --etcd-cafile=etcd-ca.crt
        - --etcd-certfile=etcd-client.crt
        - --etcd-keyfile=etcd-client.key
        - --service-account-issuer=https://kubernetes.default.svc.cluster.local
        - --service-account-signing-key-file=service-account.key
        - --service-account-key-file=service-account.key
        - --requestheader-client-ca-file=front-proxy-ca.crt
        - --requestheader-allowed-names=front-proxy-client
        - --requestheader-username-headers=X-Remote-User
        - --requestheader-uid-headers=X-Remote-Uid
        - --requestheader-group-headers=X-Remote-Group
        - --requestheader-extra-headers-prefix=X-Remote-Extra-
        - --proxy-client-cert-file=front-proxy-client.crt
        - --proxy-client-key-file=front-proxy-client.key
        - --kubelet-client-certificate=kubelet-client.crt
        - --kubelet-client-key=kubelet-client.key
        - --kubelet-certificate-authority=ca.crt
        - --service-cluster-ip-range=10.96.0.0/12
        - --allow-privileged
        - --journal
        - --shutdown-delay-duration=3s
        ports:
        - {name: https, containerPort: 6443}
        startupProbe:
          httpGet: {path: "/livez?exclude=etcd", port: https, scheme: HTTPS}
          periodSeconds: 1
          failureThreshold: 300
        livenessProbe:
          httpGet: {path: "/livez?exclude=etcd", port: https, scheme: HTTPS}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: https, scheme: HTTPS}
          periodSeconds: 2
          timeoutSeconds: 3
        resources:
          requests: {cpu: 100m, memory: 64Mi}
        volumeMounts:
        - {name: pki, mountPath: /pki, readOnly: true}
---
apiVersion: v1
kind: Service
metadata:
  name: apiserver
spec:
  type: NodePort
  selector: {app.kubernetes.io/name: apiserver}
  ports:
  # deploy/kind.yaml publishes this node port.
  - {name: https, port: 6443, nodePort: 30443}
