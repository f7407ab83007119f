//! The file that holds an engine's output.

use crate::error::{Error, Result};
use crate::net::Secrets;
use crate::settings::RunSpec;
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

const TAIL_BYTES: u64 = 256 << 10;
const SHOWN_LINES: usize = 20;
const SHOWN_CHARS: usize = 300;

/// Makes it, empty. Only a name that was asked for is overwritten.
pub fn create(settings: &RunSpec) -> Result<(File, PathBuf)> {
    let folder = if settings.output.saves() { settings.output.folder() } else { std::env::temp_dir() };
    let create = || match &settings.launch.engine_log {
        Some(path) => {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            // What lies behind /dev/stderr is not ours to empty.
            let is_device = path.starts_with("/dev");
            let file = File::options().create(true).write(true).append(is_device).truncate(!is_device).open(path)?;
            Ok((file, std::path::absolute(path)?))
        }
        None => {
            let prefix = format!("engine-{}-", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
            let mut builder = tempfile::Builder::new();
            if settings.output.saves() {
                builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
            }
            let (file, path) = builder.prefix(&prefix).suffix(".log").rand_bytes(4).tempfile_in(&folder)?.keep()?;
            Ok((file, std::path::absolute(path)?))
        }
    };
    // The guardian inherits the lock, which so lasts until the engine's last process has ended.
    let lock = |(file, path): &(File, PathBuf)| drop(path.is_file().then(|| file.try_lock()));
    create().inspect(lock).map_err(|error: std::io::Error| {
        let place = settings.launch.engine_log.as_ref().unwrap_or(&folder).display();
        Error::input(format!("cannot write the engine's log at {place}: {error}; choose another --engine-log"))
    })
}

/// Whether the engine whose log this is still runs.
pub fn is_being_written(log: &Path) -> bool {
    log.is_file() && File::open(log).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// It reads on when the disk is full, since the engine would block or die otherwise.
pub fn copy(mut output: impl Read, mut file: impl Write, secrets: &Secrets) {
    let mut buffer = vec![0; 64 << 10];
    let mut pending = Vec::new();
    loop {
        match output.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return drop(file.write_all(Secrets::last_words(&pending))),
            Ok(count) => {
                pending.extend_from_slice(&buffer[..count]);
                let _ = file.write_all(&secrets.take_blanked(&mut pending));
            }
        }
    }
}

/// Its last lines, fit for a terminal. Of a progress bar only the last state is kept.
pub fn last_lines(path: &Path) -> Vec<String> {
    let mut bytes = Vec::new();
    // The log may be a terminal or a pipe, where a read would wait.
    if let Some(mut file) = path.is_file().then(|| File::open(path).ok()).flatten() {
        let _ = file.seek(SeekFrom::End(-(TAIL_BYTES as i64)));
        let _ = file.take(TAIL_BYTES).read_to_end(&mut bytes);
    }
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.lines().filter_map(|line| line.rsplit('\r').find(|part| !part.trim().is_empty()));
    lines.map(without_escapes).collect()
}

fn without_escapes(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let first = parts.next();
    let rest = parts.map(|part| part.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, text)| text));
    first.into_iter().chain(rest).flat_map(str::chars).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// For the end of a message. vLLM's cause comes long before its last traceback, so the first error is shown too.
pub fn tail(path: &Path) -> String {
    let lines = last_lines(path);
    let (earlier, last) = lines.split_at(lines.len().saturating_sub(SHOWN_LINES));
    if last.is_empty() {
        return format!("Its log, {}, {}.", path.display(), if path.is_file() { "is empty" } else { "may say why" });
    }
    let cause = earlier.iter().find(|line| line.contains("Error: ") && !line.contains("WARNING"));
    let shown = cause.map(|line| [line.as_str(), "..."]).into_iter().flatten().chain(last.iter().map(String::as_str));
    let start = format!("Its log, {}, ends:", path.display());
    shown.fold(start, |all, line| format!("{all}\n  | {line:.SHOWN_CHARS$}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_has_the_first_error_and_no_terminal_codes() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let noise = "  File x\n".repeat(40);
        write!(file, "a\nValueError: no memory\n{noise}10%\r20%\r\n\x1b[1;36m(Core)\x1b[0;0m\x07 failed").unwrap();
        let tail = tail(file.path());
        assert!(tail.contains("ends:\n  | ValueError: no memory\n  | ...\n  |   File x\n"), "{tail}");
        assert!(tail.ends_with("File x\n  | 20%\n  | (Core)  failed"), "{tail}");
        assert!(tail.lines().count() == 23, "{tail}");
    }
}
