//! The objects that a pod refers to. They decide what its node may read, and admission limits them.

use skiff_meta::well_known::MIRROR_POD_ANNOTATION;
use skiff_schema::Cursor;

/// The lists of containers in a pod's spec.
pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];
/// The sources of a volume, or of a PersistentVolume, that have a `secretRef`.
pub(crate) const SOURCES_WITH_SECRET_REF: [&str; 7] = [
    "cephfs",
    "cinder",
    "flexVolume",
    "iscsi",
    "rbd",
    "scaleIO",
    "storageos",
];

/// Whether a pod mirrors a static one.
pub fn is_mirror(pod: Cursor) -> bool {
    pod.at("metadata.annotations")
        .key(MIRROR_POD_ANNOTATION)
        .is_set()
}

/// All containers of a pod or a pod template.
pub fn containers(pod: Cursor<'_>) -> impl Iterator<Item = Cursor<'_>> {
    let spec = pod.get("spec");
    CONTAINER_LISTS
        .into_iter()
        .flat_map(move |list| spec.get(list).items())
}

/// The `imagePullSecrets` of a pod's spec or of a service account.
pub fn pull_secrets(holder: Cursor<'_>) -> impl Iterator<Item = &str> {
    let secrets = holder.get("imagePullSecrets").items();
    secrets.filter_map(|secret| secret.get("name").opt_str())
}

/// The Secrets in a container's environment.
pub fn environment_secrets(container: Cursor<'_>) -> impl Iterator<Item = &str> {
    environment(container, "valueFrom.secretKeyRef.name", "secretRef.name")
}

/// The ConfigMaps in a container's environment.
pub(crate) fn environment_config_maps(container: Cursor<'_>) -> impl Iterator<Item = &str> {
    environment(
        container,
        "valueFrom.configMapKeyRef.name",
        "configMapRef.name",
    )
}

fn environment<'a>(
    container: Cursor<'a>,
    in_env: &'static str,
    in_env_from: &'static str,
) -> impl Iterator<Item = &'a str> {
    let variables = container
        .get("env")
        .items()
        .map(move |variable| variable.at(in_env));
    let sources = container
        .get("envFrom")
        .items()
        .map(move |source| source.at(in_env_from));
    variables.chain(sources).filter_map(Cursor::opt_str)
}

/// The Secrets that a volume's driver needs in order to mount it.
pub fn driver_secrets(volume: Cursor<'_>) -> impl Iterator<Item = &str> {
    let references = SOURCES_WITH_SECRET_REF
        .into_iter()
        .map(move |source| volume.get(source).at("secretRef.name"));
    let others = [
        volume.at("azureFile.secretName"),
        volume.at("csi.nodePublishSecretRef.name"),
    ];
    references.chain(others).filter_map(Cursor::opt_str)
}

/// The claim behind a volume. That of an ephemeral volume is named after the pod and the volume.
pub fn claim_name(pod: Cursor, volume: Cursor) -> Option<String> {
    if let Some(name) = volume.at("persistentVolumeClaim.claimName").opt_str() {
        return Some(name.to_owned());
    }

    volume.get("ephemeral").if_set()?;
    let pod_name = pod.at("metadata.name").str();
    Some(format!("{pod_name}-{}", volume.get("name").str()))
}
