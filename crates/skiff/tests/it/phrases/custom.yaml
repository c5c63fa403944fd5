# Validation of custom objects. `Step` in ../phrases.rs explains the keys.
- request: POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions
  body:
    metadata: {name: widgets.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Widget, plural: widgets}
      versions:
      - name: v1
        served: true
        storage: true
        subresources: {status: {}}
        schema:
          openAPIV3Schema:
            type: object
            x-kubernetes-validations: [{rule: self.metadata.name != 'root', message: not this name}]
            properties:
              status: {type: object, properties: {count: {type: integer, minimum: 0}}}
              spec:
                type: object
                properties:
                  size: {type: integer, minimum: 1, maximum: 10000000, multipleOf: 2}
                  small: {type: integer, format: int32}
                  ratio: {type: number, minimum: 0, maximum: 1, exclusiveMinimum: true, exclusiveMaximum: true}
                  name: {type: string, minLength: 2, maxLength: 4, pattern: '^[a-z]+$'}
                  mode: {type: string, enum: [Fast, Safe]}
                  level: {type: integer, enum: [1, 2]}
                  address: {type: string, format: ipv4}
                  time: {type: string, format: date-time}
                  port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
                  list: {type: array, minItems: 1, maxItems: 2, items: {type: string}}
                  set: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                  map: {type: object, minProperties: 1, maxProperties: 1, additionalProperties: {type: string, minLength: 1}}
                  keyed:
                    type: array
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [name, id]
                    items: {type: object, required: [name, id], properties: {name: {type: string}, id: {type: integer}}}
                  oneOf: {type: string, oneOf: [{pattern: a}, {pattern: b}]}
                  anyOf: {type: string, anyOf: [{format: ipv4}, {format: ipv6}]}
                  allOf: {type: string, allOf: [{pattern: a}, {pattern: b}]}
                  not: {type: string, not: {pattern: a}}
                  embedded: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                  fixed: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: Value is immutable}]}
                  even: {type: integer, x-kubernetes-validations: [{rule: self % 2 == 0}]}
                  short: {type: array, items: {type: integer}, x-kubernetes-validations: [{rule: 'self[1] > 0', message: second}]}
                  either: {x-kubernetes-int-or-string: true, x-kubernetes-validations: [{rule: self > 1}]}
                  url: {type: string, maxLength: 20, x-kubernetes-validations: [{rule: url(self).getScheme() == 'https'}]}
                  span: {type: string, maxLength: 20, x-kubernetes-validations: [{rule: duration(self) > duration('1s')}]}
                  digits: {type: string, maxLength: 20, x-kubernetes-validations: [{rule: int(self) > 0}]}
                  amount: {type: string, maxLength: 20, x-kubernetes-validations: [{rule: quantity(self).isInteger()}]}
                  ip: {type: string, maxLength: 20, x-kubernetes-validations: [{rule: ip(self).family() == 4}]}
                  cidr: {type: string, maxLength: 20, x-kubernetes-validations: [{rule: cidr(self).prefixLength() > 0}]}
                  label:
                    type: string
                    maxLength: 20
                    x-kubernetes-validations:
                    - {rule: '!format.dns1123Label().validate(self).hasValue()', messageExpression: 'format.dns1123Label().validate(self).value()[0]'}
                  pair:
                    type: object
                    properties: {a: {type: integer}, b: {type: integer}}
                    x-kubernetes-validations:
                    - {rule: self.a != 0, message: not zero}
                    - {rule: '!has(self.a) || self.a != 1', message: not one, reason: FieldValueForbidden, fieldPath: .a}
                    - {rule: '!has(self.a) || self.a != 2', message: needs b, reason: FieldValueRequired, fieldPath: .b}
                    - {rule: '!has(self.a) || self.a != 3', message: twice, reason: FieldValueDuplicate}
                    - {rule: '!has(self.a) || self.a != 4', message: not four, fieldPath: .a}
- request: POST example.com/v1/widgets
  eventually: true
  body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {fixed: a}}
- request: PATCH example.com/v1/widgets/a
  body: {spec: $case}
  cases:
  - [{size: 0}, 'Widget.example.com "a" is invalid: spec.size: Invalid value: 0: spec.size in body should be greater than or equal to 1']
  - [{size: 20000000}, 'spec.size in body should be less than or equal to 10000000']
  - [{size: 3}, 'spec.size in body should be a multiple of 2']
  - [{size: a}, 'spec.size: Invalid value: "string": spec.size in body must be of type integer: "string"']
  - [{small: 1.5}, 'until=1.35 spec.small in body must be of type integer: "number"', 'since=1.36 spec.small in body must be of type int32: "float64"']
  - [{small: a}, 'spec.small in body must be of type integer: "string"']
  - [{ratio: 0}, spec.ratio in body should be greater than 0]
  - [{ratio: 1.5}, 'Invalid value: 1.5: spec.ratio in body should be less than 1']
  - [{name: a}, 'Invalid value: "a": spec.name in body should be at least 2 chars long']
  - - {name: abcde}
    - '[spec.name: Too long: may not be more than 4 bytes, <nil>: Invalid value: null: some validation rules were not checked'
    - because the object was invalid; correct the existing errors to complete validation]
  - [{name: AB}, 'Invalid value: "AB": spec.name in body should match ''^[a-z]+$''']
  - [{name: '<é&'}, 'Invalid value: "<é&"']
  - [{name: "a\x01"}, 'Invalid value: "a\x01"']
  - [{name: 1}, 'spec.name in body must be of type string: "integer"']
  - [{mode: x}, 'spec.mode: Unsupported value: "x": supported values: "Fast", "Safe"']
  - [{level: 3}, 'spec.level: Unsupported value: 3: supported values: "1", "2"']
  - [{address: x}, 'Invalid value: "x": spec.address in body must be of type ipv4: "x"']
  - [{time: x}, 'spec.time in body must be of type date-time: "x"']
  - [{port: true}, 'spec.port in body must be of type integer,string: "boolean"']
  - [{list: []}, 'spec.list: Invalid value: 0: spec.list in body should have at least 1 items']
  - [{list: [a, b, c]}, 'spec.list: Too many: 3: must have at most 2 items']
  - [{list: [null]}, 'spec.list[0] in body must be of type string: "null"']
  - [{set: [a, a]}, 'spec.set[1]: Duplicate value: "a"']
  - [{map: {}}, 'spec.map: Invalid value: 0: spec.map in body should have at least 1 properties']
  - [{map: {a: a, b: b}}, 'spec.map: Too many: 2: must have at most 1 item']
  - [{map: {a: ''}}, 'spec.map.a: Invalid value: "": spec.map.a in body should be at least 1 chars long']
  - [{keyed: [{id: 1}]}, 'spec.keyed[0].name: Required value']
  - [{keyed: [{name: a, id: 1}, {name: a, id: 1}]}, 'spec.keyed[1]: Duplicate value: {"id":1,"name":"a"}']
  - [{oneOf: c}, '<nil>: Invalid value: "": "spec.oneOf" must validate one and only one schema (oneOf). Found none valid']
  - [{oneOf: ab}, must validate one and only one schema (oneOf). Found 2 valid alternatives]
  - [{anyOf: c}, '"spec.anyOf" must validate at least one schema (anyOf)', 'must be of type ipv4: "c"']
  - [{allOf: c}, '"spec.allOf" must validate all the schemas (allOf). None validated']
  - [{not: a}, '"spec.not" must not validate the schema (not)']
  - [{embedded: {}}, 'spec.embedded.apiVersion: Required value', 'spec.embedded.kind: Required value']
  - [{embedded: {apiVersion: '', kind: A}}, 'spec.embedded.apiVersion: Invalid value: "": must not be empty']
  - [{fixed: b}, 'until=1.34 spec.fixed: Invalid value: "string": Value is immutable', 'since=1.35 spec.fixed: Invalid value: "b": Value is immutable']
  - [{even: 1}, 'until=1.34 spec.even: Invalid value: "integer": failed rule: self % 2 == 0', 'since=1.35 spec.even: Invalid value: 1: failed rule: self % 2 == 0']
  - [{short: [1, 0]}, 'until=1.34 spec.short: Invalid value: "array": second', 'since=1.35 spec.short: Invalid value: second']
  - [{short: [1]}, 'index out of bounds: 1 evaluating rule: second']
  - [{either: a}, "'no such overload': call arguments did not match a supported operator, function or macro signature for rule: self > 1"]
  - [{url: x}, 'URL parse error during conversion from string: parse "x": invalid URI for request evaluating rule']
  - [{span: x}, "type conversion error from 'string' to 'google.protobuf.Duration' evaluating rule"]
  - [{digits: x}, "type conversion error from 'string' to 'int' evaluating rule"]
  - [{amount: x}, quantities must match the regular expression]
  - [{ip: x}, 'IP Address "x" parse error during conversion from string']
  - [{cidr: x}, network address parse error during conversion from string]
  - [{label: A}, and must start and end with an alphanumeric character]
  - [{pair: {}}, 'spec.pair: Invalid value: "object": no such key: a evaluating rule: not zero']
  - [{pair: {a: 0}}, 'until=1.34 spec.pair: Invalid value: "object": not zero', 'since=1.35 spec.pair: Invalid value: not zero']
  - [{pair: {a: 1}}, 'spec.pair.a: Forbidden: not one']
  - [{pair: {a: 2}}, 'spec.pair.b: Required value: needs b']
  - [{pair: {a: 3}}, 'until=1.34 spec.pair: Duplicate value: "object"', 'since=1.35 spec.pair: Duplicate value']
  - [{pair: {a: 4}}, 'until=1.34 spec.pair.a: Invalid value: "object": not four', 'since=1.35 spec.pair.a: Invalid value: not four']
  - [{other: 1}, 'unknown field "spec.other"']
- request: PATCH example.com/v1/widgets/a/status
  body: {status: {count: -1}}
  says: ['status.count: Invalid value: -1: count in body should be greater than or equal to 0']
- request: POST example.com/v1/widgets?fieldValidation=Strict
  cases:
  - [{apiVersion: example.com/v1, kind: Widget, metadata: {name: root}}, 'until=1.34 <nil>: Invalid value: "object": not this name', 'since=1.35 <nil>: Invalid value: not this name']
  - - {apiVersion: example.com/v1, kind: Widget, metadata: {name: b}, other: 1}
    - 'Widget in version "v1" cannot be handled as a Widget: strict decoding error: unknown field "other"'
  - [{apiVersion: example.com/v1, metadata: {name: b}}, "Object 'Kind' is missing"]
  - [{apiVersion: example.com/v2, kind: Widget, metadata: {name: b}}, the API version in the data (example.com/v2) does not match the expected API version (example.com/v1)]
  - [{apiVersion: example.com/v1, kind: Other, metadata: {name: b}}, 'kind: Invalid value: "Other": must be Widget']
- request: PUT example.com/v1/widgets/a
  body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}
  says: ['widgets.example.com "a" is invalid: metadata.resourceVersion: Invalid value: 0: must be specified for an update']
- request: PATCH example.com/v1/widgets/a
  type: strategic
  body: {}
  says: ['the body of the request was in an unknown format - accepted media types include: application/json-patch+json, application/merge-patch+json, application/apply-patch+yaml']
- request: PATCH example.com/v1/widgets/a?fieldManager=a
  type: apply
  body: {apiVersion: example.com/v1, kind: Widget, spec: $case}
  cases:
  - [{other: 1}, 'failed to create typed patch object (/; example.com/v1, Kind=Widget): .spec.other: field not declared in schema']
  - [{size: a}, '.spec.size: expected numeric (int or float), got string']
  - [{name: 1}, '.spec.name: expected string, got ']
  - [{list: a}, '.spec.list: expected list, got ']
  - [{map: a}, '.spec.map: expected map, got ']
  - [{set: [a, a]}, '.spec.set: duplicate entries for key [="a"]']
  - [{keyed: [{name: a, id: 1}, {name: a, id: 1}]}, '.spec.keyed: duplicate entries for key [id=1,name="a"]']
  - [{keyed: [{}]}, '.spec.keyed: element 0: associative list with keys has an element that omits']
