# Errors of CEL's compiler. `Step` in ../phrases.rs explains the keys.
- request: POST /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies
  body:
    metadata: {name: a}
    spec:
      matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [secrets]}]}
      validations: [{expression: $case}]
  cases:
  - [a == 1, "spec.validations[0].expression: Invalid value: \"a == 1\": compilation failed: ERROR: <input>:1:1: undeclared reference to 'a' (in container '')"]
  - [f(1), "ERROR: <input>:1:2: undeclared reference to 'f' (in container '')"]
  - ["1 == 'a'", "ERROR: <input>:1:3: found no matching overload for '_==_' applied to '(int, string)'"]
  - ["'a'.startsWith(1)", "ERROR: <input>:1:15: found no matching overload for 'startsWith' applied to 'string.(int)'"]
  - ["true ? 1 : 'a'", "found no matching overload for '_?_:_' applied to '(bool, int, string)'"]
  - [request.other == 1, "ERROR: <input>:1:8: undefined field 'other'"]
  - [request.name.a == 1, "type 'string' does not support field selection"]
  - ["[1, 'a'] == []", "expected type 'int' but found 'string'"]
  - [1 && true, "expected type 'bool' but found 'int'"]
  - ['1.all(a, true)', "expression of type 'int' cannot be range of a comprehension (must be list, map, or dynamic)"]
  - [has(object), 'ERROR: <input>:1:5: invalid argument to has() macro']
  - ['[].all(1, true)', argument must be a simple name]
  - ['', expression is not specified]
  - ['1', must evaluate to bool]
  - [1 +, "ERROR: <input>:1:4: Syntax error: mismatched input '<EOF>' expecting"]
  - [1 2, "ERROR: <input>:1:3: Syntax error: extraneous input '2' expecting <EOF>"]
  - [not a rule, "ERROR: <input>:1:5: Syntax error: mismatched input 'a' expecting <EOF>"]
  - [(true, "Syntax error: missing ')' at '<EOF>'"]
  - [a = 1, "ERROR: <input>:1:3: Syntax error: token recognition error at: '= '"]
  - ["'a", "Syntax error: token recognition error at: ''a'"]
  - [object., "Syntax error: no viable alternative at input '.'"]
  - [namespace == 1, 'reserved identifier: namespace']
  - ['99999999999999999999 == 1', invalid int literal]
  - ["'a'.matches('(')", invalid matches argument]
  - ["duration('x') == duration('1s')", invalid duration argument]
  - ["timestamp('x') == timestamp(0)", invalid timestamp argument]
  - ["'a'.find('(') == ''", 'program instantiation failed: error parsing regexp: missing closing )']
  - [a == b, "1:1: undeclared reference to 'a'", "\nERROR: <input>:1:6: undeclared reference to 'b'"]
  - ["!1", "found no matching overload for '!_' applied to '(int)'"]
  - ["[1]['a']", "found no matching overload for '_[_]' applied to '(list(int), string)'"]
  - [1 in 1, "found no matching overload for '@in' applied to '(int, int)'"]
  - ["optional.of(1).orValue('a')", "found no matching overload for 'orValue' applied to 'optional_type(int).(string)'"]
  - [has(request.other), "ERROR: <input>:1:4: undefined field 'other'"]
  - ["int('a') == 1", "Internal error: program instantiation failed: type conversion error from 'string' to 'int'"]
- request: POST /apis/resource.k8s.io/v1/deviceclasses
  body: {metadata: {name: a}, spec: {selectors: [{cel: {expression: $case}}]}}
  cases:
  - [device.other, "compilation failed: ERROR: <input>:1:7: undefined field 'other'"]
  - ["int('a') == 1", 'Internal error: program instantiation failed']
