apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: etcd
  selector:
    matchLabels: {app.kubernetes.io/name: etcd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: etcd}
    spec:
      volumes:
      - name: pki
        secret: {secretName: etcd-pki, defaultMode: 0440}
      containers:
      - name: etcd
        image: skiff-etcd:dev
        imagePullPolicy: Never
        workingDir: /pki
        args:
        - --name=etcd
        - --advertise-client-urls=https://etcd:2379
        - --initial-advertise-peer-urls=https://127.0.0.1:2380
        - --data-dir=/data/etcd
        - --log-level=warn
        - --listen-client-urls=https://0.0.0.0:2379
        - --client-cert-auth
        - --trusted-ca-file=ca.crt
        - --cert-file=serving.crt
        - --key-file=serving.key
        - --listen-peer-urls=https://127.0.0.1:2380
        - --peer-client-cert-auth
        - --peer-cert-allowed-cn=etcd-peer
        - --peer-trusted-ca-file=ca.crt
        - --peer-cert-file=peer.crt
        - --peer-key-file=peer.key
        env:
        - {name: ETCDCTL_ENDPOINTS, value: "https://127.0.0.1:2379"}
        - {name: ETCDCTL_CACERT, value: ca.crt}
        - {name: ETCDCTL_CERT, value: serving.crt}
        - {name: ETCDCTL_KEY, value: serving.key}
        ports:
        - {name: client, containerPort: 2379}
        # An HTTP probe has no client certificate, and etcd takes nothing else.
        startupProbe:
          exec: {command: [etcdctl, get, health]}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 150
        livenessProbe:
          exec: {command: [etcdctl, get, health, --consistency=s]}
          periodSeconds: 30
          timeoutSeconds: 10
        readinessProbe:
          exec: {command: [etcdctl, get, health]}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 100m, memory: 100Mi}
        volumeMounts:
        - {name: pki, mountPath: /pki, readOnly: true}
        - {name: data, mountPath: /data}
  volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  clusterIP: None
  # The name resolves as soon as the pod has an address, so that its absence is not cached.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: etcd}
  ports:
  - {name: client, port: 2379}
