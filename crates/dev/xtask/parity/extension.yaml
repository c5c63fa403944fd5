apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v2.local.example.com}
spec: {group: local.example.com, version: v2, groupPriorityMinimum: 10, versionPriority: 10}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.remote.example.com}
spec: {group: remote.example.com, version: v1, groupPriorityMinimum: 10, versionPriority: 10, caBundle: AAAA, service: {namespace: absent, name: a, port: 8443}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: hats.example.k8s.io, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: example.k8s.io
  scope: Cluster
  preserveUnknownFields: false
  names: {plural: hats, kind: Hat, listKind: Hats, shortNames: [ht], categories: [clothes]}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: absent, name: a, path: /convert, port: 8443}}}
  versions:
  - name: v1
    served: false
    storage: true
    schema: {openAPIV3Schema: {type: object}}
    subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.selector}}
    additionalPrinterColumns: [{name: Size, type: integer, format: int32, priority: 1, jsonPath: .spec.size}]
  - name: v1beta1
    served: false
    storage: false
    deprecated: true
    deprecationWarning: use v1
    schema: {openAPIV3Schema: {type: object}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: coats.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: coats, kind: Coat}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    selectableFields: [{jsonPath: .colour}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          colour: {type: string, default: red, pattern: '^[a-z]+$', maxLength: 10}
          size: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
          lining: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
          pockets:
            type: array
            maxItems: 4
            x-kubernetes-list-type: map
            x-kubernetes-list-map-keys: [side]
            items:
              type: object
              required: [side]
              properties: {side: {type: string, enum: [left, right]}, sewn: {type: string, format: date}, width: {type: integer, format: int32, default: 1, maximum: 9}}
              x-kubernetes-validations:
              - {rule: self.sewn >= oldSelf.sewn, messageExpression: self.side, reason: FieldValueForbidden, fieldPath: .sewn}
