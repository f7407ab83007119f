//! The records file: JSON Lines with a header, a line for each request as it ends, and a closing line.

use super::{Record, RunFacts};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

pub const PARTIAL_ENDING: &str = "partial";
const FORMAT_VERSION: u32 = 1;
const NOT_CLOSED: &str = "it has no closing line";
const LONGEST_LINE: u64 = 1 << 30;

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Line<'a> {
    TokpaceRecords { format_version: u32, setup: &'a serde_json::Value },
    Request(&'a Record),
    End(&'a RunFacts),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ReadLine<R> {
    TokpaceRecords { format_version: u32, setup: serde_json::Value },
    Request(R),
    End(Box<RunFacts>),
}

#[derive(PartialEq)]
enum Ending {
    Whole,
    MayBeTorn,
}

/// The setup in the first line.
pub fn read_header(path: &Path) -> Result<serde_json::Value, String> {
    let file = BufReader::new(File::open(path).map_err(|error| error.to_string())?).take(LONGEST_LINE);
    match serde_json::Deserializer::from_reader(file).into_iter().next() {
        Some(Ok(ReadLine::<IgnoredAny>::TokpaceRecords { format_version: FORMAT_VERSION, setup })) => Ok(setup),
        _ => Err(format!("line 1 is not of records in format {FORMAT_VERSION}")),
    }
}

/// The closing line.
pub fn read_facts(path: &Path) -> Result<RunFacts, String> {
    read_lines(path, Ending::Whole, |IgnoredAny| {})?.1.ok_or_else(|| NOT_CLOSED.into())
}

/// Hands over one request at a time. Returns the header's setup, and the closing line.
pub fn read_records(path: &Path, each: impl FnMut(Record)) -> Result<(serde_json::Value, RunFacts), String> {
    let (setup, facts) = read_lines(path, Ending::Whole, each)?;
    Ok((setup, facts.ok_or(NOT_CLOSED)?))
}

/// The same for a killed run's, which have no closing line and may end in the middle of another.
pub fn read_unfinished(path: &Path, each: impl FnMut(Record)) -> Result<Option<RunFacts>, String> {
    read_lines(path, Ending::MayBeTorn, each).map(|(_, facts)| facts)
}

fn read_lines<R: DeserializeOwned>(
    path: &Path,
    ending: Ending,
    mut each: impl FnMut(R),
) -> Result<(serde_json::Value, Option<RunFacts>), String> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path).map_err(|error| error.to_string())?);
    let mut line = Vec::new();
    let mut header = None;
    let mut whole = None;
    for number in 1.. {
        line.clear();
        match file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).map_err(|error| error.to_string())? {
            0 => break,
            _ if line.trim_ascii().is_empty() => continue,
            _ if whole.is_some() => return Err(format!("line {number} comes after the closing line")),
            _ => {}
        }
        let parsed = match serde_json::from_slice(&line) {
            Err(error) if error.is_eof() && !line.ends_with(b"\n") && ending == Ending::MayBeTorn => break,
            parsed => parsed.map_err(|error| format!("line {number}: {error}"))?,
        };
        match (parsed, &header) {
            (ReadLine::TokpaceRecords { format_version: FORMAT_VERSION, setup }, None) => header = Some(setup),
            (ReadLine::Request(record), Some(_)) => each(record),
            (ReadLine::End(facts), Some(_)) => whole = Some(*facts),
            _ => return Err(format!("line {number} is not of records in format {FORMAT_VERSION}")),
        }
    }
    Ok((header.ok_or("it is empty")?, whole))
}

/// Writes under a `.partial` name, which a killed run leaves behind with what it had measured.
pub struct RecordWriter {
    file: BufWriter<File>,
    partial: PathBuf,
    /// A full disk must not stop the run, so the first error waits for `finish`.
    status: io::Result<()>,
}

impl RecordWriter {
    /// Fails with `AlreadyExists` if another run has the name.
    pub fn create(path: &Path, setup: &serde_json::Value) -> io::Result<Self> {
        let partial = path.with_added_extension(PARTIAL_ENDING);
        let file = BufWriter::with_capacity(1 << 16, File::create_new(&partial)?);
        let mut writer = Self { file, partial, status: Ok(()) };
        writer.write(&Line::TokpaceRecords { format_version: FORMAT_VERSION, setup });
        writer.flush();
        Ok(writer)
    }

    pub fn append(&mut self, record: &Record) {
        self.write(&Line::Request(record));
    }

    pub fn flush(&mut self) {
        if self.status.is_ok() {
            self.status = self.file.flush();
        }
    }

    pub fn finish(mut self, facts: &RunFacts, path: &Path) -> io::Result<()> {
        self.write(&Line::End(facts));
        self.status?;
        self.file.flush()?;
        self.file.get_ref().sync_all()?;
        fs::rename(self.partial, path)
    }

    pub fn discard(self) {
        let _ = fs::remove_file(self.partial);
    }

    fn write(&mut self, line: &Line) {
        if self.status.is_ok() {
            let written = serde_json::to_writer(&mut self.file, line).map_err(io::Error::from);
            self.status = written.and_then(|()| self.file.write_all(b"\n"));
        }
    }
}
