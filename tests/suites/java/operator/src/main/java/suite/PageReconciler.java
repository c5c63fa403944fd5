// This operator is skiff's own, written as the Java Operator SDK's users write theirs.

package suite;

import io.fabric8.kubernetes.api.model.ConfigMap;
import io.fabric8.kubernetes.api.model.ConfigMapBuilder;
import io.fabric8.kubernetes.api.model.ObjectMeta;
import io.fabric8.kubernetes.api.model.ObjectMetaBuilder;
import io.fabric8.kubernetes.api.model.Service;
import io.fabric8.kubernetes.api.model.ServiceBuilder;
import io.javaoperatorsdk.operator.api.reconciler.*;
import io.javaoperatorsdk.operator.api.reconciler.dependent.Dependent;
import io.javaoperatorsdk.operator.processing.dependent.kubernetes.CRUDKubernetesDependentResource;

/** Gives each Page a ConfigMap and a Service. The SDK applies them, and reads managedFields to see if it has to. */
@Workflow(dependents = {
  @Dependent(name = "content", type = PageReconciler.Content.class),
  @Dependent(type = PageReconciler.Address.class, dependsOn = "content"),
})
public class PageReconciler implements Reconciler<Page>, Cleaner<Page> {
  @Override
  public UpdateControl<Page> reconcile(Page page, Context<Page> context) {
    var applied = new Page();
    applied.setMetadata(namedAfter(page));
    applied.setStatus(new Page.Status());
    applied.getStatus().observedGeneration = page.getMetadata().getGeneration();
    return UpdateControl.patchStatus(applied);
  }

  /** Having this method makes the SDK add its finalizer. */
  @Override
  public DeleteControl cleanup(Page page, Context<Page> context) {
    return DeleteControl.defaultDelete();
  }

  public static class Content extends CRUDKubernetesDependentResource<ConfigMap, Page> {
    @Override
    protected ConfigMap desired(Page page, Context<Page> context) {
      return new ConfigMapBuilder().withMetadata(namedAfter(page)).addToData("index.html", page.getSpec().html).build();
    }
  }

  public static class Address extends CRUDKubernetesDependentResource<Service, Page> {
    @Override
    protected Service desired(Page page, Context<Page> context) {
      return new ServiceBuilder()
          .withMetadata(namedAfter(page))
          .withNewSpec().addNewPort().withPort(80).withProtocol("TCP").endPort().endSpec()
          .build();
    }
  }

  static ObjectMeta namedAfter(Page page) {
    var metadata = page.getMetadata();
    return new ObjectMetaBuilder().withName(metadata.getName()).withNamespace(metadata.getNamespace()).build();
  }
}
