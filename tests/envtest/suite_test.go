package backup

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// config reaches the control plane that all tests share.
var config *rest.Config

func TestMain(m *testing.M) {
	ctrl.SetLogger(zap.New())
	environment := &envtest.Environment{
		CRDDirectoryPaths:     []string{"config/crd"},
		ErrorIfCRDPathMissing: true,
		WebhookInstallOptions: envtest.WebhookInstallOptions{Paths: []string{"config/webhook"}},
	}

	code := 1
	if err := start(environment); err != nil {
		fmt.Println("cannot start:", err)
	} else {
		code = m.Run()
	}

	if err := environment.Stop(); err != nil {
		fmt.Println("cannot stop:", err)
		code = 1
	}
	os.Exit(code)
}

// start returns when the control plane and the webhooks answer.
func start(environment *envtest.Environment) (err error) {
	if config, err = environment.Start(); err != nil {
		return err
	}

	local := environment.WebhookInstallOptions
	webhooks := webhook.NewServer(webhook.Options{
		Host:    local.LocalServingHost,
		Port:    local.LocalServingPort,
		CertDir: local.LocalServingCertDir,
	})
	manager, err := ctrl.NewManager(config, ctrl.Options{WebhookServer: webhooks, Metrics: server.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	if err := SetupWithManager(manager); err != nil {
		return err
	}

	ctx, fail := context.WithCancelCause(context.Background())
	go func() { fail(manager.Start(ctx)) }()

	answers := func(context.Context) (bool, error) { return webhooks.StartedChecker()(nil) == nil, nil }
	if err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, answers); err != nil {
		return fmt.Errorf("%w: %v", err, context.Cause(ctx))
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
