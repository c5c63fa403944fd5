// These tests are skiff's own: the Java Operator SDK publishes its JUnit extension, but not its tests.

package suite;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.*;

import io.fabric8.kubernetes.api.model.ConfigMap;
import io.fabric8.kubernetes.api.model.HasMetadata;
import io.fabric8.kubernetes.api.model.ObjectMetaBuilder;
import io.fabric8.kubernetes.api.model.Service;
import io.fabric8.kubernetes.client.KubernetesClientException;
import io.javaoperatorsdk.operator.junit.LocallyRunOperatorExtension;
import java.util.List;
import java.util.Objects;
import java.util.function.Predicate;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class OperatorTest {
  // The extension installs the definition, makes a namespace, and at the end waits until that is gone.
  @RegisterExtension
  static LocallyRunOperatorExtension operator =
      LocallyRunOperatorExtension.builder().withReconciler(new PageReconciler()).oneNamespacePerClass(true).build();

  @Test
  void aPageGetsAFinalizerDependentsAndAStatus() {
    var page = create("new");

    assertEquals(List.of("pages.example.com/finalizer"), page.getMetadata().getFinalizers());
    assertEquals("hello", operator.get(ConfigMap.class, "new").getData().get("index.html"));
    assertTrue(operator.get(Service.class, "new").hasOwnerReferenceFor(page));
  }

  @Test
  void aChangeRewritesOnlyTheDependentThatDiffers() {
    create("changed");
    var service = operator.get(Service.class, "changed");

    operator.resources(Page.class).withName("changed").accept(page -> page.getSpec().html = "bye");
    until(Page.class, "changed", page -> page.getStatus().observedGeneration == 2);

    assertEquals("bye", operator.get(ConfigMap.class, "changed").getData().get("index.html"));
    assertEquals(service, operator.get(Service.class, "changed"));
  }

  @Test
  void aDependentIsRepairedAndReplaced() {
    create("broken");

    operator.resources(ConfigMap.class).withName("broken").patch("{\"data\": {\"index.html\": \"defaced\"}}");
    until(ConfigMap.class, "broken", it -> it.getData().get("index.html").equals("hello"));

    var uid = operator.resources(ConfigMap.class).withName("broken").delete().get(0).getUid();
    until(ConfigMap.class, "broken", it -> it != null && !it.getMetadata().getUid().equals(uid));
  }

  @Test
  void theGeneratedDefinitionDefaultsAndValidates() {
    var page = create("checked");
    assertEquals("en", page.getSpec().language);

    page.getSpec().language = "fr";
    page.getMetadata().setResourceVersion(null);
    var refusal = assertThrows(KubernetesClientException.class, () -> operator.update(page));
    assertTrue(refusal.getMessage().contains("the language cannot change"), refusal::getMessage);
  }

  @Test
  void aDeletedPageIsFinalized() {
    assertTrue(operator.delete(create("gone")));

    until(Page.class, "gone", Objects::isNull);
  }

  static Page create(String name) {
    var page = new Page();
    page.setMetadata(new ObjectMetaBuilder().withName(name).build());
    page.setSpec(new Page.Spec());
    page.getSpec().html = "hello";

    operator.create(page);
    return until(Page.class, name, it -> it != null && it.getStatus() != null);
  }

  static <T extends HasMetadata> T until(Class<T> kind, String name, Predicate<T> condition) {
    return operator.resources(kind).withName(name).waitUntilCondition(condition, 30, SECONDS);
  }
}
