//! Reads and rotates the log files that the runtime writes, in which a line is `TIME STREAM F|P
//! TEXT`.

use std::io::{self, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use skiff_meta::time::Timestamp;
use tokio::fs::{self, File};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use super::client::{Client, answer, id, wire};
use crate::runtime::{Log, LogOptions, RuntimeError};

const BLOCK: u64 = 64 << 10;
/// Runtimes split lines long before this. The rest of a longer one is dropped.
const MAX_LINE_BYTES: usize = 1 << 20;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

struct Reader {
    path: PathBuf,
    file: File,
    lines: Lines,
    /// The container, for as long as more may come from it.
    followed: Option<(Client, String)>,
}

/// Turns the bytes of a file into what `kubectl logs` shows.
struct Lines {
    options: LogOptions,
    unfinished: Vec<u8>,
    /// Whether the last entry was only a part of its line.
    is_continued: bool,
    /// How many more entries a tail may have, since the file grows while it is read.
    room: usize,
}

pub(super) async fn read(
    path: PathBuf,
    options: LogOptions,
    followed: Option<(Client, String)>,
) -> io::Result<Log> {
    // For a moment during a rotation there is only the older file, and a container that never
    // started has neither.
    let mut file = match (File::open(&path).await, File::open(rotated(&path)).await) {
        (Ok(file), _) | (_, Ok(file)) => file,
        (Err(error), _) if error.kind() == io::ErrorKind::NotFound => {
            return Ok(futures::stream::empty().boxed());
        }
        (Err(error), _) => return Err(error),
    };

    if let Some(lines) = options.tail {
        let start = start_of_last(&mut file, lines).await?;
        file.seek(SeekFrom::Start(start)).await?;
    }

    let reader = Reader {
        path,
        file,
        lines: Lines {
            options,
            unfinished: Vec::new(),
            is_continued: false,
            room: options
                .tail
                .filter(|_| !options.follow)
                .unwrap_or(usize::MAX),
        },
        followed,
    };

    let next =
        |mut reader: Reader| async move { Ok(reader.next().await?.map(|chunk| (chunk, reader))) };
    Ok(futures::stream::try_unfold(reader, next).boxed())
}

impl Reader {
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            // Looked at before reading, so that the old file is complete if it is left below.
            let inode = self.file.metadata().await?.ino();
            let is_rotated = self.lines.options.follow
                && fs::metadata(&self.path)
                    .await
                    .is_ok_and(|now| now.ino() != inode);

            let mut block = Vec::new();
            if (&mut self.file).take(BLOCK).read_to_end(&mut block).await? > 0 {
                match self.lines.feed(&block) {
                    text if text.is_empty() => continue,
                    text => return Ok(Some(text.into())),
                }
            }
            if is_rotated {
                self.file = File::open(&self.path).await?;
                continue;
            }

            let Some((client, container)) = &self.followed else {
                return Ok(None);
            };

            let details = client.details(container).await.map_err(io::Error::other)?;
            // After its exit, one more round gets its last output.
            self.followed.take_if(|_| {
                details.is_none_or(|details| details.state() != wire::ContainerState::Running)
            });
            tokio::time::sleep(FOLLOW_INTERVAL).await;
        }
    }
}

impl Lines {
    fn feed(&mut self, block: &[u8]) -> Vec<u8> {
        let mut text = Vec::new();
        for piece in block.split_inclusive(|byte| *byte == b'\n') {
            if self.unfinished.len() < MAX_LINE_BYTES {
                self.unfinished.extend(piece);
            }
            if piece.ends_with(b"\n") {
                let entry = std::mem::take(&mut self.unfinished);
                self.show(entry.strip_suffix(b"\n").unwrap_or(&entry), &mut text);
            }
        }
        text
    }

    fn show(&mut self, entry: &[u8], text: &mut Vec<u8>) -> Option<()> {
        self.room = self.room.checked_sub(1)?;

        let mut fields = entry.splitn(4, |byte| *byte == b' ');
        let time = fields.next()?;
        let tags = fields.nth(1)?;
        let content = fields.next().unwrap_or_default();
        let time = || str::from_utf8(time).ok()?.parse::<Timestamp>().ok();
        if self
            .options
            .since
            .is_some_and(|since| time().is_none_or(|time| time < since))
        {
            return None;
        }

        if self.options.timestamps && !self.is_continued {
            text.extend(format!("{:.9} ", time()?).bytes());
        }

        self.is_continued = tags.starts_with(b"P");
        text.extend(content);
        text.extend((!self.is_continued).then_some(b'\n'));
        Some(())
    }
}

/// The offset of the file's last so many whole lines.
async fn start_of_last(file: &mut File, lines: usize) -> io::Result<u64> {
    let mut end = file.metadata().await?.len();
    let mut to_pass = lines;
    while end > 0 {
        let start = end.saturating_sub(BLOCK);
        let mut block = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(start)).await?;
        file.read_exact(&mut block).await?;

        let line_ends = block
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, byte)| **byte == b'\n');
        for (offset, _) in line_ends {
            let Some(left) = to_pass.checked_sub(1) else {
                return Ok(start + offset as u64 + 1);
            };
            to_pass = left;
        }

        end = start;
    }

    Ok(0)
}

/// The last bytes of any file.
pub(super) async fn end_of(path: &Path, bytes: u64) -> io::Result<Vec<u8>> {
    let mut file = File::open(path).await?;
    let mut end = Vec::new();
    file.seek(SeekFrom::Start(
        file.metadata().await?.len().saturating_sub(bytes),
    ))
    .await?;
    file.take(bytes).read_to_end(&mut end).await.map(|_| end)
}

/// The end of a log, as a termination message: 80 lines and 2048 bytes at most.
pub(super) async fn last_output(path: PathBuf) -> Vec<u8> {
    let Ok(log) = read(
        path,
        LogOptions {
            tail: Some(80),
            ..LogOptions::default()
        },
        None,
    )
    .await
    else {
        return Vec::new();
    };

    let text: Vec<_> = log.map_ok(Vec::from).try_concat().await.unwrap_or_default();
    text[text.len().saturating_sub(2048)..].into()
}

pub(super) fn rotated(log: &Path) -> PathBuf {
    log.with_extension("old")
}

/// Sets a log that is too long aside, in place of the last such.
pub(super) async fn rotate(
    client: &Client,
    container: &str,
    log: &Path,
    max_bytes: u64,
) -> Result<(), RuntimeError> {
    match std::fs::metadata(log) {
        Ok(file) if file.len() > max_bytes => fs::rename(log, rotated(log)).await?,
        // The last rotation was cut short.
        Err(_) if rotated(log).exists() => {}
        _ => return Ok(()),
    }
    answer(client.runtime().reopen_container_log(id(container)))
        .await
        .map(drop)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[tokio::test]
    async fn options_choose_and_stamp_lines() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let long = "x".repeat(100_000);
        let entries = [
            &format!("stdout F {long}"),
            "stdout P a ",
            "stdout F b",
            "stderr F ",
            "stdout F c",
        ];
        let stamped = entries
            .iter()
            .enumerate()
            .map(|(second, entry)| format!("2026-01-01T01:00:0{second}.5+01:00 {entry}\n"));

        std::fs::write(
            &file,
            stamped.collect::<String>() + "2026-01-01T00:00:09Z stdout F unfini",
        )
        .unwrap();

        let all = LogOptions::default();
        let at = |second| format!("2026-01-01T00:00:0{second}.500000000Z");
        let cases = [
            (all, format!("{long}\na b\n\nc\n")),
            (
                LogOptions {
                    tail: Some(5),
                    ..all
                },
                format!("{long}\na b\n\nc\n"),
            ),
            (
                LogOptions {
                    tail: Some(0),
                    ..all
                },
                String::new(),
            ),
            (
                LogOptions {
                    tail: Some(4),
                    timestamps: true,
                    ..all
                },
                format!("{} a b\n{} \n{} c\n", at(1), at(3), at(4)),
            ),
            (
                LogOptions {
                    since: at(3).parse().ok(),
                    ..all
                },
                "\nc\n".into(),
            ),
        ];

        for (options, want) in cases {
            let log = read(file.path().into(), options, None).await.unwrap();
            assert!(
                log.map_ok(Vec::from).try_concat().await.unwrap() == want.as_bytes(),
                "{options:?}"
            );
        }
    }

    #[tokio::test]
    async fn a_tail_does_not_grow_with_its_file() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_owned();
        let mut append = |text| writeln!(file, "2026-01-01T00:00:00Z stdout F {text}").unwrap();
        let options = LogOptions {
            tail: Some(1),
            ..LogOptions::default()
        };

        append("a");
        append("b");
        let log = read(path, options, None).await.unwrap();
        append("c");

        assert_eq!(log.map_ok(Vec::from).try_concat().await.unwrap(), b"b\n");
    }
}
