package backup

import (
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

// create stores a Backup, and returns it with a client and that client's warnings.
func create(t *testing.T, spec Spec) (*Backup, client.Client, *warnings) {
	warned := &warnings{}
	own := rest.CopyConfig(config)
	own.WarningHandler = warned
	api, err := client.New(own, client.Options{})
	must(t, err)

	backup := &Backup{ObjectMeta: metav1.ObjectMeta{GenerateName: "a-", Namespace: "default"}, Spec: spec}
	must(t, api.Create(t.Context(), backup))
	return backup, api, warned
}

func TestTheSchemaAndTheWebhookBothSetDefaults(t *testing.T) {
	backup, _, _ := create(t, Spec{Target: "orders"})

	if want := (Spec{Target: "orders", Keep: 7, Mode: "Full"}); backup.Spec != want {
		t.Errorf("got %+v, want %+v", backup.Spec, want)
	}
}

func TestAWarningReachesTheClient(t *testing.T) {
	_, _, warned := create(t, Spec{Target: "orders", Keep: 31})

	if !slices.Equal(*warned, warnings{"that is a lot of copies"}) {
		t.Errorf("got the warnings %q", *warned)
	}
}

func TestAnInvalidUpdateIsRefusedWithItsCause(t *testing.T) {
	backup, api, _ := create(t, Spec{Target: "orders"})

	backup.Spec.Target = "users"
	err := api.Update(t.Context(), backup)

	cause, _ := apierrors.StatusCause(err, metav1.CauseTypeForbidden)
	if !apierrors.IsInvalid(err) || cause.Field != "spec.target" {
		t.Errorf("got %v, with the cause %+v", err, cause)
	}
}

func TestADeleteCanBeRefused(t *testing.T) {
	backup, api, _ := create(t, Spec{Target: "payroll"})

	err := api.Delete(t.Context(), backup)

	want := `admission webhook "vbackup-v1.kb.io" denied the request: the payroll is always backed up`
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v", err)
	}
}
