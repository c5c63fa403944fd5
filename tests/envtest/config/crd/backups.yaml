apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backups.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Backup, plural: backups}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [target]
            properties:
              target: {type: string, minLength: 1, maxLength: 63, pattern: "^[a-z]+$"}
              keep: {type: integer, minimum: 1, maximum: 100, nullable: true}
              share: {type: number, maximum: 100.5}
              mode: {type: string, enum: [Full, Incremental], default: Full}
