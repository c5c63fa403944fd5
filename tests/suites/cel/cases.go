// Reads the cases, and spells their inputs and expected values in CEL.

package main

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cel.dev/expr"
	_ "cel.dev/expr/conformance/proto2" // The files hold messages of these two packages.
	_ "cel.dev/expr/conformance/proto3"
	spec "cel.dev/expr/conformance/test"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A verdict is one of these, or "gives" and another value.
const (
	refused = "is refused"
	fails   = "fails"
	holds   = "gives the expected value"
)

type specCase struct {
	section    string
	name       string
	expression string
	// Nil if the evaluation must fail.
	expected *expr.Value

	verdict string
	// The server's own words, which may differ between servers.
	reason string
}

func (c *specCase) conforms() bool {
	return c.verdict == holds || c.expected == nil && c.verdict == fails
}

func readCases(folder string) ([]*specCase, error) {
	paths, err := filepath.Glob(filepath.Join(folder, "*.textproto"))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no cases", folder)
	}

	var cases []*specCase
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var file spec.SimpleTestFile
		if err := prototext.Unmarshal(text, &file); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}

		for _, section := range file.Section {
			for index, test := range section.Test {
				cases = append(cases, &specCase{
					section: file.Name + "/" + section.Name,
					// A few sections use one name twice.
					name:       fmt.Sprintf("%d %s", index+1, test.Name),
					expression: standalone(test),
					expected:   expectedValue(test),
				})
			}
		}
	}
	return cases, nil
}

func expectedValue(test *spec.SimpleTest) *expr.Value {
	switch {
	case test.ResultMatcher == nil:
		return &expr.Value{Kind: &expr.Value_BoolValue{BoolValue: true}}
	case test.GetTypedResult() != nil:
		return test.GetTypedResult().Result
	default:
		return test.GetValue()
	}
}

var unqualifiedMessage = regexp.MustCompile(`(^|[^.\w])([A-Z]\w*\{)`)

// standalone does without a container and variables, which no API of Kubernetes lets a client declare.
func standalone(test *spec.SimpleTest) string {
	source := test.Expr
	if test.Container != "" {
		source = unqualifiedMessage.ReplaceAllString(source, "${1}"+test.Container+".${2}")
	}
	for _, name := range slices.Sorted(maps.Keys(test.Bindings)) {
		source = fmt.Sprintf("[%s].map(%s, %s)[0]", literal(test.Bindings[name].GetValue()), name, source)
	}
	return source
}

// literal spells a value. One that Kubernetes has no type for becomes a name that it refuses.
func literal(value *expr.Value) string {
	var parts []string
	switch kind := value.GetKind().(type) {
	case *expr.Value_NullValue:
		return "null"
	case *expr.Value_BoolValue:
		return strconv.FormatBool(kind.BoolValue)
	case *expr.Value_Int64Value:
		return strconv.FormatInt(kind.Int64Value, 10)
	case *expr.Value_Uint64Value:
		return strconv.FormatUint(kind.Uint64Value, 10) + "u"
	case *expr.Value_DoubleValue:
		return fmt.Sprintf("double('%v')", kind.DoubleValue)
	case *expr.Value_StringValue:
		return strconv.QuoteToASCII(kind.StringValue)
	case *expr.Value_BytesValue:
		for _, part := range kind.BytesValue {
			parts = append(parts, fmt.Sprintf(`\x%02x`, part))
		}
		return "b'" + strings.Join(parts, "") + "'"
	case *expr.Value_ListValue:
		for _, item := range kind.ListValue.Values {
			parts = append(parts, fmt.Sprintf("dyn(%s)", literal(item)))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case *expr.Value_MapValue:
		for _, entry := range kind.MapValue.Entries {
			parts = append(parts, fmt.Sprintf("dyn(%s): dyn(%s)", literal(entry.Key), literal(entry.Value)))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}

	var span durationpb.Duration
	var instant timestamppb.Timestamp
	switch {
	case value.GetObjectValue().UnmarshalTo(&span) == nil:
		return fmt.Sprintf("duration('%s')", span.AsDuration())
	case value.GetObjectValue().UnmarshalTo(&instant) == nil:
		return fmt.Sprintf("(timestamp(%d) + duration('%dns'))", instant.Seconds, instant.Nanos)
	}
	return unspeakable
}

const unspeakable = "unknown_to_kubernetes"

// isExactly spells a test that path holds the value. Unlike ==, it tells 1, 1u and 1.0 apart at every depth.
func isExactly(path string, value *expr.Value) string {
	var tests []string
	switch kind := value.GetKind().(type) {
	case *expr.Value_TypeValue:
		return fmt.Sprintf("type(%s) == type && '%%s'.format([%s]) == %q", path, path, kind.TypeValue)
	case *expr.Value_ListValue:
		tests = append(tests, fmt.Sprintf("type(%s) == list && size(%s) == %d", path, path, len(kind.ListValue.Values)))
		for index, item := range kind.ListValue.Values {
			tests = append(tests, isExactly(fmt.Sprintf("%s[%d]", path, index), item))
		}
		return strings.Join(tests, " && ")
	case *expr.Value_MapValue:
		tests = append(tests, fmt.Sprintf("type(%s) == map && size(%s) == %d", path, path, len(kind.MapValue.Entries)))
		for _, entry := range kind.MapValue.Entries {
			tests = append(tests, isExactly(fmt.Sprintf("%s[%s]", path, literal(entry.Key)), entry.Value))
		}
		return strings.Join(tests, " && ")
	}

	switch spelled := literal(value); {
	case spelled == unspeakable:
		return "false"
	case math.IsNaN(value.GetDoubleValue()):
		return fmt.Sprintf("type(%s) == double && %s != %s", path, path, path)
	default:
		return fmt.Sprintf("type(%s) == type(%s) && %s == %s", path, spelled, path, spelled)
	}
}
