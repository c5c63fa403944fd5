{{- $service := printf "{name: operator, namespace: %s}" .Release.Namespace }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {{ $service }}}}
  versions:
  {{- range list "v1" "v2" }}
  - name: {{ . }}
    served: true
    storage: {{ eq . "v1" }}
    schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: operator}
webhooks:
- name: check.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {{ $service }}, caBundle: Cg==}
  rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE]}]
{{- range list "metrics.k8s.io" "external.metrics.k8s.io" }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.{{ . }}}
spec: {group: {{ . }}, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100, service: {{ $service }}}
{{- end }}
