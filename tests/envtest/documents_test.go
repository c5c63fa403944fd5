package backup

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	openapiv3 "github.com/google/gnostic-models/openapiv3"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// fetch waits for the document: Kubernetes publishes a definition's some time after it serves the kind.
func fetch(t *testing.T, path, accept string) (body []byte) {
	api := discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient()
	isServed := func(ctx context.Context) (_ bool, err error) {
		body, err = api.Get().AbsPath(path).SetHeader("Accept", accept).DoRaw(ctx)
		return err == nil, client.IgnoreNotFound(err)
	}
	must(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, isServed))
	return body
}

func TestDiscoveryIsTheSameInProtobuf(t *testing.T) {
	const as = ";g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
	var fromJSON, fromProtobuf apidiscoveryv2.APIGroupDiscoveryList
	scheme := runtime.NewScheme()
	must(t, apidiscoveryv2.AddToScheme(scheme))

	must(t, json.Unmarshal(fetch(t, "/apis", runtime.ContentTypeJSON+as), &fromJSON))
	body := fetch(t, "/apis", runtime.ContentTypeProtobuf+as)
	must(t, runtime.DecodeInto(protobuf.NewSerializer(scheme, scheme), body, &fromProtobuf))

	if diff := cmp.Diff(fromJSON.Items, fromProtobuf.Items, cmpopts.EquateEmpty()); diff != "" || len(fromJSON.Items) == 0 {
		t.Errorf("of %d groups: %s", len(fromJSON.Items), diff)
	}
}

func TestOpenAPIIsTheSameInProtobuf(t *testing.T) {
	// Extensions travel as YAML text, which can be written in many ways.
	parsed := cmp.Transformer("yaml", func(value *openapiv3.Any) (content any) {
		must(t, yaml.Unmarshal([]byte(value.GetYaml()), &content))
		return content
	})
	unwrapped := protocmp.FilterMessage(&openapiv3.Any{}, cmp.Comparer(func(a, b protocmp.Message) bool {
		return cmp.Equal(a.Unwrap(), b.Unwrap(), parsed)
	}))

	for _, path := range []string{"/openapi/v3/apis/example.com/v1", "/openapi/v3/apis/policy/v1"} {
		fromJSON, err := openapiv3.ParseDocument(fetch(t, path, runtime.ContentTypeJSON))
		must(t, err)
		var fromProtobuf openapiv3.Document
		must(t, proto.Unmarshal(fetch(t, path, "application/com.github.proto-openapi.spec.v3.v1.0+protobuf"), &fromProtobuf))

		if diff := cmp.Diff(fromJSON, &fromProtobuf, protocmp.Transform(), unwrapped); diff != "" {
			t.Errorf("%s: %.3000s", path, diff)
		}
	}
}
