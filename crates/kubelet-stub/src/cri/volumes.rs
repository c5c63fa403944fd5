//! Sets up a pod's volumes, and says how a container mounts them.

use std::os::unix::fs::{FileTypeExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::client::wire::Mount;
use super::client::wire::mount::Propagation;
use super::folder::{PodFolder, file_name, set_mode, unmount_and_remove};
use super::spec::{self, Container, EmptyDir, HostPath, Manifest, amount};
use super::{confined, files, mounts};
use crate::runtime::{Content, Volume};

/// What is there already stays, but for files that have changed.
pub(super) fn set_up(folder: &PodFolder, pod: &Manifest, given: &[Volume]) -> io::Result<()> {
    fs::create_dir_all(folder.files.join("volumes"))?;
    for volume in &pod.spec.volumes {
        let content = given
            .iter()
            .find(|given| *given.name == volume.name)
            .map(|given| &given.content);
        set_up_one(folder, pod, volume, content).map_err(|why| {
            io::Error::other(format!(
                "MountVolume.SetUp failed for volume {:?} : {why}",
                volume.name
            ))
        })?;
    }

    Ok(())
}

fn set_up_one(
    folder: &PodFolder,
    pod: &Manifest,
    volume: &spec::Volume,
    content: Option<&Content>,
) -> io::Result<()> {
    let place = folder.volume(&volume.name);
    let security = &pod.spec.security_context;
    let is_linked = place.is_symlink();
    let target = match (content, &volume.empty_dir, &volume.host_path) {
        (Some(Content::Files(files)), ..) => {
            mounts::mount_memory(&folder.memory(), None)?;
            let target = folder.memory().join(file_name(&volume.name));
            files::write(&target, files, security.fs_group)?;
            target
        }
        _ if is_linked => return Ok(()),

        (Some(Content::Persistent(source)), ..) => {
            let is_read_only = volume
                .persistent_volume_claim
                .as_ref()
                .is_some_and(|claim| claim.read_only);
            let group = security.fs_group.filter(|_| !is_read_only);
            persistent(
                source,
                group,
                security.fs_group_change_policy == "OnRootMismatch",
            )?
        }

        (_, Some(asked), _) => return empty_dir(&place, asked, pod),
        (.., Some(asked)) => host_path(asked)?,
        // No container mounts it.
        _ => return Ok(()),
    };

    if is_linked {
        Ok(())
    } else {
        symlink(target, place)
    }
}

fn empty_dir(place: &Path, asked: &EmptyDir, pod: &Manifest) -> io::Result<()> {
    let size = Some(amount(asked.size_limit.as_ref()).whole()).filter(|bytes| *bytes > 0);
    let is_new = if asked.medium == "Memory" {
        mounts::mount_memory(place, size)?
    } else {
        !place.exists()
    };
    if !is_new {
        return Ok(());
    }

    fs::create_dir_all(place)?;
    set_mode(place, 0o777)?;
    pod.spec
        .security_context
        .fs_group
        .map_or(Ok(()), |group| confined::share(place, group))
}

fn host_path(asked: &HostPath) -> io::Result<PathBuf> {
    let path = Path::new(&asked.path);
    match &*asked.r#type {
        "DirectoryOrCreate" if !path.exists() => fs::create_dir_all(path)?,
        "FileOrCreate" if !path.exists() => fs::write(path, "")?,
        _ => {}
    }

    let (noun, is_one): (_, fn(&fs::FileType) -> bool) =
        match asked.r#type.trim_end_matches("OrCreate") {
            "Directory" => ("directory", fs::FileType::is_dir),
            "File" => ("file", fs::FileType::is_file),
            "Socket" => ("socket file", FileTypeExt::is_socket),
            "CharDevice" => ("character device", FileTypeExt::is_char_device),
            "BlockDevice" => ("block device", FileTypeExt::is_block_device),
            _ => return Ok(path.into()),
        };

    if !path
        .metadata()
        .is_ok_and(|found| is_one(&found.file_type()))
    {
        return Err(io::Error::other(format!(
            "hostPath type check failed: {} is not a {noun}",
            asked.path
        )));
    }

    Ok(path.into())
}

/// From the `spec` of a PersistentVolume. As in Kubernetes, `fsGroup` leaves a `hostPath` alone.
fn persistent(source: &Value, group: Option<u32>, trusts_root: bool) -> io::Result<PathBuf> {
    if source.get("mountOptions").is_some() {
        return Err(io::Error::other(
            "this node does not support the mountOptions of its PersistentVolume",
        ));
    }
    if let Some(asked) = source.get("hostPath") {
        return host_path(&HostPath::deserialize(asked)?);
    }

    let local = source["local"]["path"].as_str();
    let local = local.ok_or_else(|| {
        io::Error::other("this node supports only hostPath and local PersistentVolumes")
    })?;
    let path = host_path(&HostPath {
        path: local.into(),
        r#type: "Directory".into(),
    })?;
    let root = path.metadata()?;
    let is_done = |group| trusts_root && root.gid() == group && root.mode() & 0o2770 == 0o2770;

    group
        .filter(|group| !is_done(*group))
        .map_or(Ok(()), |group| confined::share(&path, group))?;
    Ok(path)
}

/// `sub_paths` has an entry for each of the container's mounts.
pub(super) fn mounts(
    folder: &PodFolder,
    pod: &Manifest,
    container: &Container,
    sub_paths: &[String],
) -> io::Result<Vec<Mount>> {
    let mut mounts = Vec::new();

    // The paths in the container and on the node of the volumes that hold what comes from the API.
    let mut projected = Vec::new();
    for (index, asked) in container.volume_mounts.iter().enumerate() {
        let place = folder.volume(&asked.name);
        place
            .symlink_metadata()
            .map_err(|_| io::Error::other(format!("volume {:?} is not set up", asked.name)))?;

        let volume = place.read_link().unwrap_or(place);
        let is_own = volume.starts_with(&folder.files);
        let propagation = match &*asked.mount_propagation {
            "HostToContainer" => Propagation::HostToContainer,
            "Bidirectional" => Propagation::Bidirectional,
            _ => Propagation::Private,
        };

        let propagating = folder.propagating(&asked.name);
        let whole = if is_own && (propagation != Propagation::Private || propagating.exists()) {
            propagate_apart(&volume, propagating)?
        } else {
            volume.clone()
        };
        let source = match sub_paths.get(index).filter(|path| !path.is_empty()) {
            Some(path) => {
                let target = folder.sub_paths(&container.name).join(index.to_string());
                sub_path(&whole, path, target).map_err(|why| {
                    io::Error::other(format!(
                        "failed to prepare subPath for volumeMount {:?}: {why}",
                        asked.name
                    ))
                })?
            }
            None => whole,
        };

        let declared = pod
            .spec
            .volumes
            .iter()
            .find(|declared| declared.name == asked.name);
        let is_locked = declared
            .and_then(|it| it.persistent_volume_claim.as_ref())
            .is_some_and(|claim| claim.read_only);

        let is_projected = volume.starts_with(folder.memory());
        if is_projected && sub_paths.get(index).is_none_or(String::is_empty) {
            projected.push((Path::new("/").join(&asked.mount_path), volume));
        }

        mounts.push(Mount {
            read_only: asked.read_only || is_locked || is_projected,
            selinux_relabel: is_own,
            propagation: propagation.into(),
            ..own_mount(&source, &asked.mount_path)
        });
    }

    make_mount_points(&projected, &mounts)?;
    Ok(mounts)
}

/// Of something that the kubelet has made for the pod.
pub(super) fn own_mount(source: &Path, target: &str) -> Mount {
    let host_path = source.to_string_lossy().into();
    let container_path = Path::new("/").join(target).to_string_lossy().into();
    Mount {
        host_path,
        container_path,
        selinux_relabel: true,
        ..Mount::default()
    }
}

/// The runtime is given a mount of our own, since a container could swap the path itself for a
/// link.
fn sub_path(volume: &Path, path: &str, target: PathBuf) -> io::Result<PathBuf> {
    let (source, is_folder) = confined::open_inside(volume, path)?;
    unmount_and_remove(&target)?;
    target.parent().map_or(Ok(()), fs::create_dir_all)?;
    if is_folder {
        fs::create_dir(&target)
    } else {
        fs::write(&target, "")
    }?;
    mounts::bind(source, &target).map(|()| target)
}

/// What a privileged container mounts in the volume then shows under `target`, and not among the
/// pod's files.
fn propagate_apart(volume: &Path, target: PathBuf) -> io::Result<PathBuf> {
    // The containers of a pod may start side by side.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

    let _turn = ONE_AT_A_TIME.lock();

    // A kill between the two steps must not leave a mount that is taken for finished.
    let finished = target.with_extension("ready");
    if !finished.exists() || !mounts::is_mounted(&target)? {
        unmount_and_remove(&target)?;
        fs::create_dir_all(&target)?;
        mounts::bind(fs::File::open(volume)?.into(), &target)?;
        mounts::make_one_way(&target)?;
        fs::write(finished, "")?;
    }

    Ok(target)
}

/// The runtime cannot make one inside a read-only volume.
fn make_mount_points(projected: &[(PathBuf, PathBuf)], mounts: &[Mount]) -> io::Result<()> {
    for (container_path, volume) in projected {
        let folders = mounts
            .iter()
            .filter(|inner| Path::new(&inner.host_path).is_dir());
        for inner in folders {
            if let Ok(below) = Path::new(&inner.container_path).strip_prefix(container_path) {
                confined::open_inside(volume, &below.to_string_lossy())?;
            }
        }
    }
    Ok(())
}
