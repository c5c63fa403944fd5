// Package rollout needs nothing else from this module, so that scripts/test-dist can copy it to an empty folder.
package rollout

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// With INDEX_URL, envtest downloads its programs itself. With RELEASE, the cluster must be of that release.
func TestADeploymentRollsOut(t *testing.T) {
	t.Setenv("SKIFF_COMPONENTS", "*,scheduler,nodes")
	index, release := os.Getenv("INDEX_URL"), os.Getenv("RELEASE")
	environment := &envtest.Environment{
		DownloadBinaryAssets:         index != "",
		DownloadBinaryAssetsIndexURL: index,
		DownloadBinaryAssetsVersion:  release,
		BinaryAssetsDirectory:        t.TempDir(),
	}
	t.Cleanup(func() { must(t, environment.Stop()) })
	config, err := environment.Start()
	must(t, err)
	client := kubernetes.NewForConfigOrDie(config)

	version, err := client.Discovery().ServerVersion()
	must(t, err)
	if release != "" && !strings.HasPrefix(version.GitVersion, "v"+release+".") {
		t.Fatalf("asked for %s and got %s", release, version)
	}

	user, err := environment.AddUser(envtest.User{Name: "developer", Groups: []string{"system:masters"}}, nil)
	must(t, err)
	kubectl, err := user.Kubectl()
	must(t, err)
	_, _, err = kubectl.Run("create", "deployment", "web", "--image=nginx", "--replicas=3")
	must(t, err)

	var web *appsv1.Deployment
	isReady := func(ctx context.Context) (bool, error) {
		web, err = client.AppsV1().Deployments("default").Get(ctx, "web", metav1.GetOptions{})
		return err == nil && web.Status.ReadyReplicas == 3, err
	}
	if err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, isReady); err != nil {
		t.Fatalf("%v: %+v", err, web)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
