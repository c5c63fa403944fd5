//! The embedded file: its lock, its format, its size, and what a crash or a full disk leaves of it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use futures::future::join_all;
use skiff_store::Error;
use tempfile::{TempDir, tempdir};

use crate::text::*;

/// Made by creating pods/a, pods/b and pods/c, updating pods/a and deleting pods/c.
const FORMAT_1: &[u8] = include_bytes!("../fixtures/format-1.redb");
/// Set in a copy of the test process that is to write to this folder.
const WRITER_FOLDER: &str = "SKIFF_TEST_WRITER_FOLDER";

fn file(directory: &Path) -> PathBuf {
    directory.join("store.redb")
}

fn record(directory: &Path) -> PathBuf {
    directory.join("store.acknowledged")
}

#[tokio::test]
async fn the_folder_is_private_and_locked() {
    let parent = tempdir().unwrap();
    let directory = parent.path().join("new/data");
    let store = open(embedded(&directory)).await;
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&directory), mode(&file(&directory))), (0o700, 0o600));
    assert!(refusal(embedded(&directory)).await.contains("is in use"));
    assert!(
        refusal(embedded(&file(&directory)))
            .await
            .contains("cannot use")
    );
    store.close().await;
    drop(open(embedded(&directory)).await);
    until(async || {
        skiff_store::Store::open(embedded(&directory), TextCodec)
            .await
            .is_ok()
    })
    .await;
}

#[tokio::test]
async fn a_file_of_format_1_opens() {
    let directory = tempdir().unwrap();
    fs::write(file(directory.path()), FORMAT_1).unwrap();
    let store = open(embedded(directory.path())).await;
    assert_eq!(listed(&store), ["pods/a@5=second", "pods/b@3=first"]);
    assert_eq!(create(&store, "pods/c", "").await, 7);
}

#[tokio::test]
async fn a_newer_or_damaged_file_is_refused_untouched() {
    let directory = tempdir().unwrap();
    let path = file(directory.path());
    fs::write(&path, FORMAT_1).unwrap();
    let database = redb::Database::open(&path).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction
        .open_table(redb::TableDefinition::<&str, u64>::new("meta"))
        .unwrap()
        .insert("format", 2)
        .unwrap();
    transaction.commit().unwrap();
    let newer_after_a_crash = fs::read(&path).unwrap();
    drop(database);
    let mut flipped = FORMAT_1.to_vec();
    for start in (0..FORMAT_1.len()).filter(|start| FORMAT_1[*start..].starts_with(b"second")) {
        flipped[start] ^= 1;
    }
    let cases = [
        ("newer", fs::read(&path).unwrap(), "format version 2"),
        (
            "newer, after a crash",
            newer_after_a_crash,
            "format version 2",
        ),
        ("a flipped bit", flipped, "is damaged"),
        (
            "cut short",
            FORMAT_1[..FORMAT_1.len() / 2].to_vec(),
            "is damaged",
        ),
        ("empty", Vec::new(), "is damaged"),
        ("something else", b"some text".repeat(1000), "is damaged"),
    ];
    for (name, content, phrase) in cases {
        fs::write(&path, &content).unwrap();
        let message = refusal(embedded(directory.path())).await;
        assert!(message.contains(phrase), "{name}: {message}");
        assert!(
            fs::read(&path).unwrap() == content,
            "{name}: the file changed"
        );
    }
}

/// A copy of an open store's folder, as a crash would leave it.
fn crashed_copy(directory: &Path) -> TempDir {
    let copy = tempdir().unwrap();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    copy
}

fn damage(directory: &Path, text: &str) {
    let mut content = fs::read(file(directory)).unwrap();
    let start = content
        .windows(text.len())
        .position(|bytes| bytes == text.as_bytes())
        .unwrap();
    content[start] ^= 1;
    fs::write(file(directory), content).unwrap();
}

#[tokio::test]
async fn a_torn_last_commit_is_dropped_and_a_damaged_one_is_refused() {
    let directory = tempdir().unwrap();
    let store = open(embedded(directory.path())).await;
    create(&store, "pods/a", "early").await;
    let record_before = fs::read(record(directory.path())).unwrap();
    create(&store, "pods/b", "the last commit").await;

    // The power failed during the commit, so the record was not written, or not even its creation was.
    for content in [&record_before[..], &[], &[0; 16]] {
        let torn = crashed_copy(directory.path());
        damage(torn.path(), "the last commit");
        fs::write(record(torn.path()), content).unwrap();
        assert_eq!(
            listed(&open(embedded(torn.path())).await),
            ["pods/a@2=early"]
        );
    }

    // It failed just after, before the record had reached the disk.
    let whole = crashed_copy(directory.path());
    fs::write(record(whole.path()), &record_before).unwrap();
    assert_eq!(listed(&open(embedded(whole.path())).await).len(), 2);

    let damaged = crashed_copy(directory.path());
    damage(damaged.path(), "the last commit");
    let content = fs::read(file(damaged.path())).unwrap();
    for _ in 0..2 {
        let message = refusal(embedded(damaged.path())).await;
        let phrases = [
            "is damaged",
            "acknowledged up to revision 3",
            "only up to 2",
            "delete",
            "store.acknowledged",
        ];
        assert!(
            phrases.iter().all(|phrase| message.contains(phrase)),
            "{message}"
        );
        assert!(fs::read(file(damaged.path())).unwrap() == content);
    }

    fs::remove_file(record(damaged.path())).unwrap();
    assert_eq!(
        listed(&open(embedded(damaged.path())).await),
        ["pods/a@2=early"]
    );
}

#[tokio::test]
async fn no_damage_to_the_header_loses_a_write_silently() {
    let directory = tempdir().unwrap();
    let store = open(embedded(directory.path())).await;
    create(&store, "pods/a", "early").await;
    create(&store, "pods/b", "late").await;

    // These bytes of redb's say which of two commits is the last, and where each is.
    for place in (9..320).step_by(20) {
        let copy = crashed_copy(directory.path());
        let mut content = fs::read(file(copy.path())).unwrap();
        content[place] ^= 1;
        fs::write(file(copy.path()), content).unwrap();

        match skiff_store::Store::open(embedded(copy.path()), TextCodec).await {
            Ok(again) => assert_eq!(listed(&again), listed(&store), "byte {place}"),
            Err(error) => assert!(
                error.to_string().contains("is damaged"),
                "byte {place}: {error}"
            ),
        }
    }
}

#[tokio::test]
async fn a_folder_whose_file_was_moved_away_starts_empty() {
    let directory = tempdir().unwrap();
    let store = open(embedded(directory.path())).await;
    create(&store, "pods/a", "").await;
    store.close().await;

    fs::rename(file(directory.path()), directory.path().join("old")).unwrap();
    assert_eq!(open(embedded(directory.path())).await.revision(), 1);
}

#[tokio::test]
async fn the_file_stops_growing_under_churn() {
    let directory = tempdir().unwrap();
    let padding = "x".repeat(4000);
    let mut store = open(embedded(directory.path())).await;
    fill(&store, 200, |number| {
        (format!("pods/still-{number}"), padding.clone())
    })
    .await;
    for round in 0..100 {
        let churn = async |number| {
            let key = format!("pods/{round}-{number}");
            let created = create(&store, &key, &padding).await;
            let updated = store
                .update(&key, created, text(&padding))
                .await
                .unwrap()
                .revision;
            if number > 0 {
                store.delete(&key, updated).await.unwrap();
            }
        };
        join_all((0..50).map(churn)).await;
        if round % 25 == 24 {
            let size = fs::metadata(file(directory.path())).unwrap().len();
            assert!(
                size < 12 << 20,
                "{size} bytes for about one megabyte of values"
            );
            let before = (store.revision(), listed(&store));
            store.close().await;
            store = open(embedded(directory.path())).await;
            assert!(
                (store.revision(), listed(&store)) == before,
                "round {round}"
            );
        }
    }
}

#[tokio::test]
async fn acknowledged_writes_survive_kill_9() {
    if let Some(directory) = std::env::var_os(WRITER_FOLDER) {
        return write_until_refused(Path::new(&directory)).await;
    }
    let directory = tempdir().unwrap();
    let mut acknowledged = Vec::new();
    for count in [1, 60, 300, 700] {
        let mut writer = spawn_writer(
            "acknowledged_writes_survive_kill_9",
            directory.path(),
            "unlimited",
        );
        let mut lines = acknowledgements(&mut writer);
        acknowledged.extend(lines.by_ref().take(count));
        writer.kill().unwrap();
        acknowledged.extend(lines);
        assert_eq!(writer.wait().unwrap().code(), None);
        check_kept(directory.path(), &acknowledged).await;
    }
}

#[tokio::test]
async fn a_full_disk_stops_writes_and_loses_nothing() {
    if let Some(directory) = std::env::var_os(WRITER_FOLDER) {
        return write_until_refused(Path::new(&directory)).await;
    }
    let directory = tempdir().unwrap();
    let mut writer = spawn_writer(
        "a_full_disk_stops_writes_and_loses_nothing",
        directory.path(),
        "4000",
    );
    let acknowledged: Vec<_> = acknowledgements(&mut writer).collect();
    assert!(writer.wait().unwrap().success());
    check_kept(directory.path(), &acknowledged).await;
}

/// Runs `test` again in a process whose files cannot grow past `blocks`.
fn spawn_writer(test: &str, directory: &Path, blocks: &str) -> Child {
    let mut command = Command::new("sh");
    command
        .args(["-c", "trap '' XFSZ; ulimit -f $0; exec \"$@\"", blocks])
        .arg(std::env::current_exe().unwrap());
    command
        .args([test, "--nocapture"])
        .env(WRITER_FOLDER, directory)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn acknowledgements(writer: &mut Child) -> impl Iterator<Item = String> + use<> {
    let lines = BufReader::new(writer.stdout.take().unwrap()).lines();
    lines.filter_map(|line| Some(line.unwrap().split_once("stored ")?.1.to_owned()))
}

#[expect(
    clippy::print_stdout,
    reason = "the parent process reads the acknowledgements"
)]
async fn write_until_refused(directory: &Path) {
    let store = open(embedded(directory)).await;
    let start = store.revision();
    let write = async |writer| {
        for number in 0..1000 {
            let entry = store
                .create(
                    &format!("pods/{start}-{writer}-{number}"),
                    text(&"x".repeat(3000)),
                )
                .await?;
            println!("stored {}@{}", entry.key, entry.revision);
        }
        Ok(())
    };
    let results: Vec<Result<(), Error>> = join_all((0..8).map(write)).await;
    assert!(
        results
            .iter()
            .any(|result| matches!(result, Err(Error::Unknown(_)))),
        "{results:?}"
    );
    assert!(matches!(
        store.create("pods/late", text("")).await,
        Err(Error::Unavailable(_))
    ));
    assert!(!store.healthy());
}

async fn check_kept(directory: &Path, acknowledged: &[String]) {
    let store = open(embedded(directory)).await;
    assert!(!acknowledged.is_empty());
    for line in acknowledged {
        let (key, revision) = line.split_once('@').unwrap();
        assert_eq!(
            store.get(key).map(|entry| entry.revision),
            revision.parse().ok(),
            "{key}"
        );
    }
    assert_eq!(
        listed(&store).len() as u64 + 1,
        store.revision(),
        "every revision is one create"
    );
    store.close().await;
}
