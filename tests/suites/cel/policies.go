// Has the server evaluate the cases as the variables of ValidatingAdmissionPolicies.

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	policies  = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
	bindings  = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
	batchSize = 50
	patience  = 2 * time.Minute
)

type object = map[string]any

// evaluate gives each case its verdict.
func evaluate(server *server, cases []*specCase) error {
	for batch := range slices.Chunk(cases, batchSize) {
		if err := markRefused(server, batch); err != nil {
			return err
		}
	}

	accepted := slices.DeleteFunc(slices.Clone(cases), func(c *specCase) bool { return c.verdict == refused })
	batches := slices.Collect(slices.Chunk(accepted, batchSize))
	for number, batch := range batches {
		if err := install(server, policyName(number), batch); err != nil {
			return err
		}
	}

	for number, batch := range batches {
		if err := trigger(server, policyName(number), batch); err != nil {
			return err
		}
	}
	return nil
}

func policyName(number int) string {
	return fmt.Sprintf("cases-%d", number)
}

// policy evaluates case N for a ConfigMap named N that has the policy's label, and denies one named "ready".
func policy(name string, batch []*specCase, validations []object) object {
	var variables []object
	for index, c := range batch {
		variables = append(variables, object{"name": fmt.Sprintf("case%d", index), "expression": c.expression})
	}

	rule := object{"operations": []string{"CREATE"}, "apiGroups": []string{""}, "apiVersions": []string{"v1"}, "resources": []string{"configmaps"}}
	return object{"metadata": object{"name": name}, "spec": object{
		"matchConstraints": object{"resourceRules": []object{rule}, "objectSelector": object{"matchLabels": object{"policy": name}}},
		"variables":        variables,
		"validations":      append(validations, object{"expression": "request.name != 'ready'"}),
	}}
}

func markRefused(server *server, batch []*specCase) error {
	refusal, err := server.post(policies+"?dryRun=All", policy("trial", batch, nil))
	if err != nil || refusal == nil {
		return err
	}
	if len(refusal.Details.Causes) == 0 {
		return refusal
	}

	for _, cause := range refusal.Details.Causes {
		var index int
		if _, err := fmt.Sscanf(cause.Field, "spec.variables[%d].expression", &index); err != nil {
			return refusal
		}
		batch[index].verdict = refused
		batch[index].reason = cause.Message
	}
	return nil
}

func install(server *server, name string, batch []*specCase) error {
	var validations []object
	for index, c := range batch {
		value := fmt.Sprintf("dyn(variables.case%d)", index)
		// The list makes an error of the case an error of the whole, which && could otherwise absorb.
		test := fmt.Sprintf("[%s].all(value, %s)", value, isExactly("value", c.expected))
		validations = append(validations, object{
			"expression":        fmt.Sprintf("request.name != '%d' || %s", index, test),
			"messageExpression": fmt.Sprintf("request.name != '%d' ? '' : 'gives %%s'.format([[%s]])", index, value),
			"message":           "gives another value",
		})
	}

	if err := server.create(policies, policy(name, batch, validations)); err != nil {
		return err
	}
	spec := object{"policyName": name, "validationActions": []string{"Deny"}}
	return server.create(bindings, object{"metadata": object{"name": name}, "spec": spec})
}

func trigger(server *server, policy string, batch []*specCase) error {
	admit := func(name string) (*status, error) {
		metadata := object{"name": name, "labels": object{"policy": policy}}
		return server.post("/api/v1/namespaces/default/configmaps?dryRun=All", object{"metadata": metadata})
	}

	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		refusal, err := admit("ready")
		if err != nil {
			return err
		}
		if refusal != nil && strings.Contains(refusal.Message, "denied request") {
			break
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the policy %s never took effect", policy)
		}
	}

	for index, c := range batch {
		refusal, err := admit(fmt.Sprint(index))
		if err != nil {
			return err
		}
		if refusal == nil {
			c.verdict = holds
			continue
		}

		_, message, isDenied := strings.Cut(refusal.Message, "denied request: ")
		if !isDenied {
			return refusal
		}
		c.verdict = message
		if _, reason, isError := strings.Cut(message, "resulted in error: "); isError {
			c.verdict = fails
			c.reason = reason
		}
	}
	return nil
}
