package suite;

import io.fabric8.generator.annotation.Default;
import io.fabric8.generator.annotation.Required;
import io.fabric8.generator.annotation.ValidationRule;
import io.fabric8.kubernetes.api.model.Namespaced;
import io.fabric8.kubernetes.client.CustomResource;
import io.fabric8.kubernetes.model.annotation.Group;
import io.fabric8.kubernetes.model.annotation.Version;

/** A web page. fabric8's generator makes the CustomResourceDefinition from this class. */
@Group("example.com")
@Version("v1")
public class Page extends CustomResource<Page.Spec, Page.Status> implements Namespaced {
  public static class Spec {
    @Required
    public String html;

    @Default("en")
    @ValidationRule(value = "self == oldSelf", message = "the language cannot change")
    public String language;
  }

  public static class Status {
    public Long observedGeneration;
  }
}
