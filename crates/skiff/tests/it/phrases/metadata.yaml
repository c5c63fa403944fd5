# Names, labels and the rest of what all kinds share. `Step` in ../phrases.rs explains the keys.
- request: POST v1/configmaps
  body: {metadata: $case}
  cases:
  - [{}, 'ConfigMap "" is invalid: metadata.name: Required value: name or generateName is required']
  - - {name: A_b}
    - 'metadata.name: Invalid value: "A_b": a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters'
    - "'-' or '.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is"
    - '''[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*'')'
  - [{name: $long}, must be no more than 253 characters]
  - [{generateName: A_}, 'metadata.generateName: Invalid value: "A_": a lowercase RFC 1123 subdomain']
  - - {name: a, labels: {a: b c}}
    - 'metadata.labels: Invalid value: "b c": a valid label must be an empty string or consist of alphanumeric characters'
    - "'-', '_' or '.', and must start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345'"
    - "regex used for validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')"
  - [{name: a, labels: {a: $long}}, 'until=1.34 must be no more than 63 characters', 'since=1.35 must be no more than 63 bytes']
  - [{name: a, labels: {$long: a}}, 'until=1.34 name part must be no more than 63 characters', 'since=1.35 name part must be no more than 63 bytes']
  - - {name: a, labels: {a b: c}}
    - "name part must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character"
    - "(e.g. 'MyName',  or 'my.name',  or '123-abc', regex used for validation is '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')"
  - - {name: a, labels: {a/b/c: d}}
    - until=1.34 a qualified name must consist of alphanumeric characters
    - since=1.35 a valid label key must consist of alphanumeric characters
    - "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')"
  - [{name: a, labels: {/a: b}}, prefix part must be non-empty]
  - [{name: a, labels: {a/: b}}, name part must be non-empty]
  - [{name: a, labels: {A/a: b}}, prefix part a lowercase RFC 1123 subdomain must consist of]
  - [{name: a, annotations: {a: $huge}}, 'metadata.annotations: Too long: may not be more than 262144 bytes']
  - [{name: a, annotations: {a b: c}}, 'metadata.annotations: Invalid value: "a b": name part must consist of']
  - [{name: a, finalizers: [mine]}, name is neither a standard finalizer name nor is it fully qualified]
  - [{name: a, ownerReferences: [{apiVersion: v1, kind: Pod, name: a}]}, 'until=1.36 metadata.ownerReferences.uid: Invalid value: "": must not be empty', 'since=1.37 metadata.ownerReferences[0].uid: Required value: must not be empty']
  - [{name: a, ownerReferences: [{kind: Pod, name: a, uid: a}]}, 'until=1.36 metadata.ownerReferences.apiVersion: Invalid value: "": version must not be empty', 'since=1.37 metadata.ownerReferences[0].apiVersion: Required value: must not be empty']
  - - name: a
      ownerReferences:
      - {apiVersion: v1, kind: Pod, name: a, uid: a, controller: true}
      - {apiVersion: v1, kind: Pod, name: b, uid: b, controller: true}
    - Only one reference can have Controller set to true. Found "true" in references for Pod/a and Pod/b
  - [{name: a, namespace: other}, the namespace of the provided object does not match the namespace sent on the request]
- request: POST /api/v1/namespaces
  body: {metadata: {name: $case}}
  cases:
  - - A
    - a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and must start and end with an alphanumeric character
    - "(e.g. 'my-name',  or '123-abc', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?')"
  - [a.b, must not contain dots]
  - [$long, must be no more than 63 characters]
- request: POST v1/services
  body: {metadata: {name: 1a}, spec: {ports: [{port: 80}]}}
  says:
  - until=1.35 a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic character, and end with an alphanumeric character
  - "until=1.35 (e.g. 'my-name',  or 'abc-123', regex used for validation is '[a-z]([-a-z0-9]*[a-z0-9])?')"
- {request: POST rbac.authorization.k8s.io/v1/roles, body: {metadata: {name: a/b}}, says: ["may not contain '/'"]}

- {request: POST v1/configmaps, body: {metadata: {name: held, finalizers: [example.com/a]}}}
- {request: DELETE v1/configmaps/held}
- request: PATCH v1/configmaps/held
  body: {metadata: $case}
  cases:
  - [{finalizers: [example.com/b]}, 'no new finalizers can be added if the object is being deleted, found new finalizers []string{"example.com/b"}']
  - [{uid: other}, 'metadata.uid: Invalid value: "other": field is immutable']
  - [{name: other}, the name of the object (other) does not match the name on the URL (held)]
