# A Job that would make the server's certificate. It and its rights are gone before the server is made.
{{- define "hook" }}
  name: certificates
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: hook-succeeded}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ template "hook" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ template "hook" }}
rules: [{apiGroups: [""], resources: [secrets], verbs: [{{ .Values.hookVerb }}]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ template "hook" }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: certificates}
subjects: [{kind: ServiceAccount, name: certificates, namespace: {{ .Release.Namespace }}}]
---
apiVersion: batch/v1
kind: Job
metadata: {{ template "hook" }}
spec:
  template:
    spec:
      serviceAccountName: certificates
      restartPolicy: OnFailure
      containers: [{name: create, image: certificates}]
