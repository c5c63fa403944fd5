//! Appends lines to the log's file, or to standard output.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use parking_lot::Mutex;
use skiff_value::Value;

pub(crate) struct Writer(Mutex<Box<dyn Write + Send>>);

impl Writer {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let out: Box<dyn Write + Send> = if path.as_os_str() == "-" {
            Box::new(io::stdout())
        } else {
            Box::new(
                File::options()
                    .append(true)
                    .create(true)
                    .mode(0o600)
                    .open(path)?,
            )
        };
        Ok(Self(Mutex::new(out)))
    }

    pub(crate) fn write(&self, event: &Value) {
        let line = format!("{event}\n");
        if let Err(error) = self.0.lock().write_all(line.as_bytes()) {
            tracing::error!("an audit event is lost: {error}");
        }
    }
}
