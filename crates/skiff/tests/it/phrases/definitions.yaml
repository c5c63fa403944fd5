# Validation of CustomResourceDefinitions. `Step` in ../phrases.rs explains the keys.
- request: POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions
  body:
    metadata: {name: gadgets.example.com}
    spec: &spec
      group: example.com
      scope: Namespaced
      names: {kind: Gadget, plural: gadgets}
      versions: [&version {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
- request: PATCH /apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets.example.com
  eventually: true
  body: {spec: {scope: Cluster}}
  says: ['CustomResourceDefinition.apiextensions.k8s.io "gadgets.example.com" is invalid: spec.scope: Invalid value: "Cluster": field is immutable']
- request: PATCH /apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets.example.com
  body: {spec: $case}
  cases:
  - [{group: example}, should be a domain with at least one dot]
  - [{names: {listKind: a_b}}, 'may have mixed case, but should otherwise match: a DNS-1035 label']
  - [{versions: [{<<: *version, storage: false}]}, must have exactly one version marked as storage version]
  - [{versions: [*version, *version]}, must contain unique version names]
  - [{versions: [{<<: *version, name: v2}]}, 'status.storedVersions[0]: Invalid value: "v1": missing from spec.versions; v1 was previously a storage version', must remain in spec.versions]
  - [{versions: [{<<: *version, schema: null}]}, 'spec.versions[0].schema.openAPIV3Schema: Required value']
  - [{preserveUnknownFields: true}, 'cannot set to true, set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead']
  - [{conversion: {strategy: Webhook}}, required when strategy is set to Webhook]
  - [{conversion: {webhook: {clientConfig: {url: 'https://a'}}}}, should not be set when strategy is not set to Webhook]
- request: POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions
  body: {metadata: {name: gadgets.k8s.io}, spec: {<<: *spec, group: k8s.io, names: {kind: Gadget, plural: others}}}
  says: ['protected groups must have approval annotation "api-approved.kubernetes.io"', 'must be spec.names.plural+"."+spec.group']
- request: PATCH /apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets.example.com
  body: {spec: {versions: [{<<: *version, schema: {openAPIV3Schema: {type: object, properties: {a: $case}}}}]}}
  cases:
  - [{}, 'spec.validation.openAPIV3Schema.properties[a].type: Required value: must not be empty for specified object fields']
  - [{type: array}, 'properties[a].items: Required value: must be specified']
  - [{type: array, items: {}}, must not be empty for specified array items]
  - [{type: int}, 'Unsupported value: "int": supported values: "array", "boolean", "integer", "number", "object", "string"']
  - [{$ref: a}, $ref is not supported]
  - [{type: array, items: {type: string}, uniqueItems: true}, uniqueItems cannot be set to true since the runtime complexity becomes quadratic]
  - [{type: object, properties: {a: {type: string}}, additionalProperties: false}, additionalProperties and properties are mutual exclusive]
  - [{type: string, anyOf: [{type: string}]}, must be empty to be structural]
  - [{type: string, anyOf: [{nullable: true}]}, must be false to be structural]
  - [{type: string, anyOf: [{x-kubernetes-validations: [{rule: 'true'}]}]}, must be empty to be structural]
  - [{type: string, pattern: '(?=a)'}, "must be a valid regular expression, but isn't: error parsing regexp: invalid or unsupported Perl syntax: `(?="]
  - [{type: string, pattern: '('}, 'error parsing regexp: missing closing ): `(`']
  - [{type: string, default: 1}, 'properties[a].default: Invalid value: "integer":  in body must be of type string: "integer"']
  - [{type: object, default: {a: 1}}, must not have unknown fields]
  - [{type: string, format: other}, 'unrecognized format "other"']
  - [{type: array, x-kubernetes-list-type: map, items: {type: string}}, must not be empty if x-kubernetes-list-type is map, must be object if parent array's x-kubernetes-list-type is map]
  - [{type: array, x-kubernetes-list-type: set, items: {type: object}}, must be atomic as item of a list with x-kubernetes-list-type=set]
  - - {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a], items: {type: object, properties: {a: {type: object}}}}
    - this property is in x-kubernetes-list-map-keys, so it must have a default or be a required property
    - must be a scalar type if parent array's x-kubernetes-list-type is map
  - - {type: array, items: {type: string}, x-kubernetes-validations: [{rule: 'self.all(a, self.all(b, a == b))'}]}
    - 'Forbidden: estimated rule cost exceeds budget by factor of more than 100x (try simplifying the rule, or adding maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared)'
    - contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema
    - x-kubernetes-validations estimated rule cost total for entire OpenAPIv3 schema exceeds budget by factor of
  - [{type: array, maxItems: 1, items: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf}]}}, oldSelf cannot be used on the uncorrelatable portion of the schema]
  - [{x-kubernetes-preserve-unknown-fields: true, x-kubernetes-validations: [{rule: 'true'}]}, failed to construct type information for x-kubernetes-validations rules]
- request: PATCH /apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets.example.com
  body: {spec: {versions: [{<<: *version, schema: {openAPIV3Schema: {type: object, properties: {a: {type: integer}}, x-kubernetes-validations: [$case]}}}]}}
  cases:
  - [{rule: self.b == 1}, "compilation failed: ERROR: <input>:1:5: undefined field 'b'\n | self.b == 1\n | ....^"]
  - [{rule: "int('a') == 1"}, "program instantiation failed: type conversion error from 'string' to 'int'"]
  - [{rule: self.a}, cel expression must evaluate to a bool]
  - [{rule: 'true', messageExpression: self.a}, messageExpression must evaluate to a string]
  - [{rule: 'true', messageExpression: self.b}, 'messageExpression compilation failed: ERROR: <input>:1:5']
  - [{rule: 'true', message: "a\nb"}, must not contain line breaks]
  - [{rule: 'true', fieldPath: .b}, must be a valid path]
  - [{rule: 'true', optionalOldSelf: true}, may not be set if oldSelf is not used in rule]
