// These tests are skiff's own: fabric8 does not publish the ones that it runs against a cluster.

package suite;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.*;

import io.fabric8.kubernetes.api.model.*;
import io.fabric8.kubernetes.api.model.apps.DeploymentBuilder;
import io.fabric8.kubernetes.client.Config;
import io.fabric8.kubernetes.client.ConfigBuilder;
import io.fabric8.kubernetes.client.*;
import io.fabric8.kubernetes.client.dsl.base.PatchContext;
import io.fabric8.kubernetes.client.dsl.base.PatchType;
import io.fabric8.kubernetes.client.extended.leaderelection.LeaderCallbacks;
import io.fabric8.kubernetes.client.extended.leaderelection.LeaderElectionConfigBuilder;
import io.fabric8.kubernetes.client.extended.leaderelection.resourcelock.LeaseLock;
import io.fabric8.kubernetes.client.http.HttpClient;
import io.fabric8.kubernetes.client.informers.ResourceEventHandler;
import io.fabric8.kubernetes.client.jdkhttp.JdkHttpClientFactory;
import io.fabric8.kubernetes.client.okhttp.OkHttpClientFactory;
import io.fabric8.kubernetes.client.vertx5.Vertx5HttpClientFactory;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.*;

/** The same tests on each HTTP library, because each has its own HTTP/2, TLS and WebSockets. */
class ClientTest {
  @Nested
  class OnVertx extends Cases {
    OnVertx() { super(new Vertx5HttpClientFactory()); }
  }

  @Nested
  class OnJdk extends Cases {
    OnJdk() { super(new JdkHttpClientFactory()); }
  }

  @Nested
  class OnOkHttp extends Cases {
    OnOkHttp() { super(new OkHttpClientFactory()); }
  }

  @TestInstance(TestInstance.Lifecycle.PER_CLASS)
  abstract static class Cases {
    final HttpClient.Factory http;
    final KubernetesClient admin;
    NamespacedKubernetesClient client;

    Cases(HttpClient.Factory http) {
      this.http = http;
      admin = new KubernetesClientBuilder().withHttpClientFactory(http).build();
    }

    @BeforeEach
    void enterANamespace() {
      var namespace = new NamespaceBuilder().withNewMetadata().withGenerateName("java-").endMetadata().build();
      var name = admin.resource(namespace).create().getMetadata().getName();
      client = admin.adapt(NamespacedKubernetesClient.class).inNamespace(name);
    }

    @AfterAll
    void close() {
      admin.close();
    }

    @Test
    void discovers() {
      assertEquals("1", client.getKubernetesVersion().getMajor());
      assertTrue(client.supports(Pod.class));
      assertFalse(client.hasApiGroup("openshift.io", false));
      assertTrue(client.rootPaths().getPaths().contains("/apis/apps/v1"));
    }

    @Test
    void editsPatchesAndApplies() {
      var resource = client.configMaps().withName("a");
      client.resource(configMap("a", "1")).fieldManager("first").serverSideApply();
      assertCode(409, () -> client.resource(configMap("a", "2")).fieldManager("second").serverSideApply());
      client.resource(configMap("a", "2")).fieldManager("second").forceConflicts().serverSideApply();

      // An edit is sent as a JSON patch that the client works out, and that sets the resourceVersion.
      resource.edit(it -> it.edit().addToData("edited", "é").build());
      resource.patch("{\"data\": {\"strategic\": \"1\"}}");
      var last = resource.patch(PatchContext.of(PatchType.JSON_MERGE), "{\"data\": {\"key\": null}}");
      assertEquals(Map.of("edited", "é", "strategic", "1"), last.getData());
    }

    @Test
    void explainsRefusals() {
      var stale = client.resource(configMap("a", "1")).create();
      client.resource(configMap("a", "2")).update();

      assertEquals("Conflict", assertCode(409, () -> client.resource(stale).update()).getReason());
      assertEquals("AlreadyExists", assertCode(409, () -> client.resource(configMap("a", "")).create()).getReason());
      var invalid = assertCode(422, () -> client.resource(configMap("A", "")).create());
      assertEquals("metadata.name", invalid.getDetails().getCauses().get(0).getField());
    }

    @Test
    void saysWhatItDeleted() {
      var uid = client.resource(configMap("a", "")).create().getMetadata().getUid();
      client.resource(configMap("b", "")).create();

      assertEquals(uid, client.configMaps().withName("a").delete().get(0).getUid());
      assertEquals(List.of(), client.configMaps().withName("a").delete());
      assertEquals("b", client.configMaps().withLabel("watched").delete().get(0).getName());
    }

    @Test
    void informsOverAWebSocket() throws Exception {
      checkInformer(client);
    }

    @Test
    void informsOverHttp() throws Exception {
      try (var plain = connect(configuration().withOnlyHttpWatches(true).build())) {
        checkInformer(plain);
      }
    }

    void checkInformer(KubernetesClient watching) throws Exception {
      var seen = new LinkedBlockingQueue<String>();
      var handler = new ResourceEventHandler<ConfigMap>() {
        public void onAdd(ConfigMap it) { seen.add("add " + it.getMetadata().getName()); }
        public void onUpdate(ConfigMap old, ConfigMap it) { seen.add("update " + it.getData().get("key").length()); }
        public void onDelete(ConfigMap it, boolean missed) { seen.add(missed ? "missed" : "delete"); }
      };
      client.resourceList(configMap("a", ""), configMap("b", "")).create();

      try (var informer = watching.configMaps().withLabel("watched").withLimit(1L).inform(handler)) {
        assertEquals("add a", seen.poll(30, SECONDS));
        assertEquals("add b", seen.poll(30, SECONDS));

        client.resource(configMap("a", "a".repeat(300_000))).update();
        assertEquals("update 300000", seen.poll(30, SECONDS));

        client.configMaps().withName("b").edit(it -> it.edit().editMetadata().withLabels(null).endMetadata().build());
        assertEquals("delete", seen.poll(30, SECONDS));
        assertTrue(informer.isWatching());
      }
    }

    @Test
    void isForbiddenAsAnotherUser() {
      try (var stranger = connect(configuration().withImpersonateUsername("stranger").build())) {
        assertCode(403, () -> stranger.secrets().list());

        var watcher = new Watcher<Secret>() {
          public void eventReceived(Action action, Secret secret) {}
          public void onClose(WatcherException cause) {}
        };
        assertCode(403, () -> stranger.secrets().watch(watcher));
      }
    }

    @Test
    void scalesRestartsAndDeletesADeployment() {
      var labels = Map.of("app", "web");
      var deployment = client.apps().deployments().withName("web");
      client.resource(new DeploymentBuilder()
          .withNewMetadata().withName("web").endMetadata()
          .withNewSpec().withNewSelector().withMatchLabels(labels).endSelector()
          .withNewTemplate().withNewMetadata().withLabels(labels).endMetadata()
          .withNewSpec().addNewContainer().withName("web").withImage("web").endContainer().endSpec()
          .endTemplate().endSpec().build()).create();

      deployment.scale(new io.fabric8.kubernetes.api.model.autoscaling.v1.ScaleBuilder()
          .withNewMetadata().withName("web").endMetadata().withNewSpec(2).build());
      deployment.waitUntilCondition(it -> Objects.equals(it.getStatus().getReplicas(), 2), 30, SECONDS);

      deployment.rolling().restart();
      client.apps().replicaSets().informOnCondition(sets -> sets.size() == 2).orTimeout(30, SECONDS).join();

      deployment.withPropagationPolicy(DeletionPropagation.FOREGROUND).withTimeout(30, SECONDS).delete();
      assertNull(deployment.get());
      assertEquals(List.of(), client.apps().replicaSets().list().getItems());
    }

    @Test
    void takesAndReleasesALease() throws Exception {
      var leading = new CompletableFuture<Void>();
      var election = new LeaderElectionConfigBuilder()
          .withName("leader")
          .withLock(new LeaseLock(client.getNamespace(), "leader", "me"))
          .withLeaseDuration(Duration.ofSeconds(60))
          .withRenewDeadline(Duration.ofSeconds(30))
          .withRetryPeriod(Duration.ofSeconds(5))
          .withReleaseOnCancel(true)
          .withLeaderCallbacks(new LeaderCallbacks(() -> leading.complete(null), () -> {}, leader -> {}));
      var lease = client.leases().withName("leader");

      var running = client.leaderElector().withConfig(election.build()).build().start();
      leading.get(30, SECONDS);
      assertEquals("me", lease.get().getSpec().getHolderIdentity());

      // fabric8 releases a lease by cutting its duration.
      running.cancel(true);
      lease.waitUntilCondition(it -> it.getSpec().getLeaseDurationSeconds() == 1, 30, SECONDS);
    }

    ConfigBuilder configuration() {
      return new ConfigBuilder(client.getConfiguration()).withNamespace(client.getNamespace());
    }

    KubernetesClient connect(Config config) {
      return new KubernetesClientBuilder().withHttpClientFactory(http).withConfig(config).build();
    }

    static ConfigMap configMap(String name, String value) {
      return new ConfigMapBuilder()
          .withNewMetadata().withName(name).addToLabels("watched", "yes").endMetadata()
          .addToData("key", value).build();
    }

    static Status assertCode(int code, Runnable call) {
      var refusal = assertThrows(KubernetesClientException.class, call::run);
      assertEquals(code, refusal.getCode(), refusal::getMessage);
      return refusal.getStatus();
    }
  }
}
