apiVersion: v1
kind: ConfigMap
metadata: {name: frozen, generateName: frozen-, finalizers: [example.com/keep], annotations: {example.com/note: text}}
immutable: true
data: {a.txt: one}
binaryData: {b.bin: AAEC}
---
apiVersion: v1
kind: Secret
metadata: {name: registry, generateName: registry-, finalizers: [example.com/keep]}
type: kubernetes.io/dockerconfigjson
immutable: true
data: {.dockerconfigjson: e30=}
---
apiVersion: v1
kind: Secret
metadata: {name: old-registry}
type: kubernetes.io/dockercfg
data: {.dockercfg: e30=}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
type: kubernetes.io/basic-auth
data: {username: YQ==}
---
apiVersion: v1
kind: Secret
metadata: {name: shell}
type: kubernetes.io/ssh-auth
data: {ssh-privatekey: YQ==}
---
apiVersion: v1
kind: Secret
metadata: {name: token, annotations: {kubernetes.io/service-account.name: default}}
type: kubernetes.io/service-account-token
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: robot, generateName: robot-, finalizers: [example.com/keep]}
automountServiceAccountToken: false
secrets: [{name: token}]
imagePullSecrets: [{name: registry}]
