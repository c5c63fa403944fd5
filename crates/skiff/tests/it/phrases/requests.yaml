# Conflicts, preconditions, patches, apply, decoding and access. `Step` in ../phrases.rs explains the keys.
- {request: 'POST v1/configmaps?fieldManager=one', body: {metadata: {name: a}, data: {a: a, b: b}}}
- {request: POST v1/configmaps, body: {metadata: {name: held, finalizers: [example.com/a]}}}
- {request: DELETE v1/configmaps/held}
- {request: GET v1/configmaps/b, says: [configmaps "b" not found]}
- {request: GET v1/things, says: [the server could not find the requested resource]}
- {request: POST v1/configmaps/a, body: {}, says: [the server does not allow this method on the requested resource]}
- request: POST v1/configmaps?fieldValidation=Strict
  cases:
  - [{metadata: {name: a}}, configmaps "a" already exists]
  - [{metadata: {name: held}}, 'object is being deleted: configmaps "held" already exists']
  - [{metadata: {name: b}, date: 1}, 'ConfigMap in version "v1" cannot be handled as a ConfigMap: strict decoding error: unknown field "date"']
  - ['{"metadata": {"name": "b", "name": "b"}}', 'strict decoding error: duplicate field "metadata.name"']
  - [{metadata: {name: b}, data: {a: 1}}, 'json: cannot unmarshal number into Go struct field ConfigMap.data of type string']
  - [{metadata: {name: b, labels: {a: true}}}, 'json: cannot unmarshal bool into Go struct field ObjectMeta.metadata.labels of type string']
  - [{metadata: {name: b}, immutable: a}, 'cannot unmarshal string into Go struct field ConfigMap.immutable of type bool']
  - [{metadata: {name: b, generation: a}}, 'cannot unmarshal string into Go struct field ObjectMeta.metadata.generation of type int64']
  - [{metadata: {name: b, finalizers: {}}}, 'cannot unmarshal object into Go struct field ObjectMeta.metadata.finalizers of type []string']
  - [{metadata: {name: b, creationTimestamp: a}}, 'parsing time "a" as "2006-01-02T15:04:05Z07:00"']
- request: POST v1/configmaps
  body: {metadata: {name: b}, data: {a: $huge, b: $huge, c: $huge}}
  says: ['Request entity too large: limit is 3145728']
- request: POST v1/configmaps
  type: application/yaml
  body: 'a: b: c'
  says: ['yaml: ', mapping values are not allowed in this context]
- {request: POST /api/v1/namespaces/nowhere/configmaps, body: {metadata: {name: a}}, says: [namespaces "nowhere" not found]}
- request: PUT v1/configmaps/a
  body: {metadata: $case}
  cases:
  - - {name: a, resourceVersion: '1'}
    - 'Operation cannot be fulfilled on configmaps "a": the object has been modified; please apply your changes to the latest version and try again'
  - [{name: a, uid: other}, 'Precondition failed: UID in precondition: other, UID in object meta: ']
  - [{name: b}, the name of the object (b) does not match the name on the URL (a)]
- request: DELETE v1/configmaps/a
  cases:
  - [{preconditions: {uid: other}}, the UID in the precondition (other) does not match the UID in record, The object might have been deleted and then recreated]
  - [{preconditions: {resourceVersion: '1'}}, the ResourceVersion in the precondition (1) does not match the ResourceVersion in record, The object might have been modified]
  - [{propagationPolicy: x}, 'DeleteOptions.meta.k8s.io "" is invalid: propagationPolicy: Unsupported value: "x": supported values: "Foreground", "Background", "Orphan", "nil"']
- request: PATCH v1/configmaps/a
  type: json-patch
  cases:
  - [[{op: test, path: /data/a, value: x}], the server rejected our request due to an error in our request]
  - [[{op: remove, path: /data/x}], the server rejected our request due to an error in our request]
  - [{}, 'error decoding patch: json: cannot unmarshal object into Go value of type []handlers.jsonPatchOp']
  - [[1], 'error decoding patch: json: cannot unmarshal number into Go value of type handlers.jsonPatchOp']
- {request: PATCH v1/configmaps/a, type: strategic, body: [], says: ['json: cannot unmarshal array into Go value of type map[string]interface {}']}
- request: PATCH v1/configmaps/a
  cases:
  - [{metadata: {resourceVersion: '1'}}, the object has been modified]
  - [{data: {a: 1}}, 'patch: Invalid value: ', cannot unmarshal number into Go struct field ConfigMap.data of type string]
  - [[], 'error decoding patch: json: cannot unmarshal array into Go value of type map[string]interface {}']
- {request: 'PATCH v1/configmaps/a?force=true', body: {}, says: ['force: Forbidden: may not be specified for non-apply patch']}
- {request: PATCH v1/configmaps/a, type: apply, body: {}, says: ['PatchOptions.meta.k8s.io "" is invalid: fieldManager: Required value: is required for apply patch']}
- request: PATCH v1/configmaps/a?fieldManager=two
  type: apply
  cases:
  - [{apiVersion: v1, kind: ConfigMap, data: {a: x}}, 'Apply failed with 1 conflict: conflict with "one" using v1: .data.a']
  - [{apiVersion: v1, kind: ConfigMap, data: {a: x, b: x}}, "Apply failed with 2 conflicts: conflicts with \"one\" using v1:\n- .data.a\n- .data.b"]
  - [{apiVersion: v1, kind: ConfigMap, date: 1}, 'failed to create typed patch object (/; /v1, Kind=ConfigMap): .date: field not declared in schema']
  - [{apiVersion: v1, kind: ConfigMap, metadata: {managedFields: [{}]}}, metadata.managedFields must be nil]
  - [{apiVersion: v1, kind: ConfigMap, metadata: {uid: other}}, 'metadata.uid: Invalid value: "other": field is immutable']
  - [[], 'json: cannot unmarshal array into Go value of type map[string]interface {}']
  - [{}, 'invalid object type: /, Kind=']
  - [{apiVersion: v1, kind: Secret}, 'invalid object type: /v1, Kind=Secret']
- {request: 'GET v1/configmaps?fieldSelector=data.a=a', says: ['"data.a" is not a known field selector: only "metadata.name", "metadata.namespace"']}
- {request: 'GET v1/pods?fieldSelector=spec.a=a', says: ['field label not supported: spec.a']}
- {request: 'GET v1/pods?fieldSelector=a', says: ["invalid selector: 'a'; can't understand 'a'"]}
- {request: 'GET v1/pods?labelSelector=a%20b', says: ["unable to parse requirement: found 'b', expected: "]}
- {request: 'GET v1/pods?limit=1&continue=x', says: [continue key is not valid]}
- {request: 'GET v1/pods?resourceVersion=x', says: [invalid resource version]}
- {request: 'GET v1/pods?resourceVersionMatch=Exact', says: [resourceVersionMatch is forbidden unless resourceVersion is provided]}
- {request: 'GET v1/pods?sendInitialEvents=true', says: [sendInitialEvents is forbidden for list]}

- {request: GET v1/pods, as: alice, says: ['pods is forbidden: User "alice" cannot list resource "pods" in API group "" in the namespace "requests"']}
- {request: GET /api/v1/nodes/a, as: alice, says: ['nodes "a" is forbidden: User "alice" cannot get resource "nodes" in API group "" at the cluster scope']}
- {request: GET /metrics, as: alice, says: ['forbidden: User "alice" cannot get path "/metrics"']}
- request: POST rbac.authorization.k8s.io/v1/roles
  body: {metadata: {name: granter}, rules: [{apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create]}]}
- request: POST rbac.authorization.k8s.io/v1/rolebindings
  body: {metadata: {name: granter}, roleRef: {kind: Role, name: granter}, subjects: [{kind: User, name: bob}]}
- request: POST rbac.authorization.k8s.io/v1/rolebindings
  body: {metadata: {name: dangling}, roleRef: {kind: ClusterRole, name: absent}, subjects: [{kind: User, name: carol}]}
- {request: GET v1/pods, as: carol, eventually: true, says: ['RBAC: clusterrole.rbac.authorization.k8s.io "absent" not found']}
- request: POST rbac.authorization.k8s.io/v1/roles
  as: bob
  body: {metadata: {name: a}, rules: [{apiGroups: [''], resources: [pods], verbs: [get, list]}]}
  says:
  - 'user "bob" (groups=["system:authenticated"]) is attempting to grant RBAC permissions not currently held:'
  - '{APIGroups:[""], Resources:["pods"], Verbs:["get" "list"]}'
- request: POST rbac.authorization.k8s.io/v1/rolebindings
  as: bob
  body: {metadata: {name: a}, roleRef: {kind: Role, name: absent}}
  says: ['rolebindings.rbac.authorization.k8s.io "absent" not found']

- request: PATCH v1/configmaps/b?fieldManager=two
  type: apply
  body: {apiVersion: v1, kind: ConfigMap, metadata: {name: b, uid: other}}
  says: ['uid mismatch: the provided object specified uid other, and no existing object was found']
- request: POST apps/v1/deployments?fieldValidation=Strict
  body: '{"spec": {"unknownField": 1, "replicas": 2, "replicas": 3}}'
  says: ['strict decoding error: unknown field "spec.unknownField", duplicate field "spec.replicas"']
