apiVersion: apps/v1
kind: Deployment
metadata: {name: operator}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      containers:
      - name: operator
        image: {{ .Values.image }}
        ports: [{name: https, containerPort: 8443}]
        env: [{name: CA, valueFrom: {secretKeyRef: {name: serving, key: ca.crt}}}]
        volumeMounts: [{name: tls, mountPath: /tls}, {name: data, mountPath: /data}]
      volumes:
      - {name: tls, secret: {secretName: serving, items: [{key: tls.key, path: key}]}}
      - {name: data, persistentVolumeClaim: {claimName: data}}
---
apiVersion: v1
kind: Service
metadata: {name: operator}
spec:
  type: LoadBalancer
  selector: {app: operator}
  ports: [{port: 443, targetPort: https}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: gp3, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
