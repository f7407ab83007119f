//! Parquet, read a page at a time and only in the columns that are needed.

use super::content::{Flow, unreadable};
use super::{DataRow, same_name};
use crate::error::{Error, Result};
use crate::hub::{Cursor, Readable};
use crate::workload::data_url::data_url;
use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use parquet::record::reader::TreeBuilder;
use parquet::record::{Field, Row as Fields};
use parquet::schema::types::{SchemaDescriptor, Type};
use serde_json::{Map, Value};
use std::io::{BufReader, BufWriter, Seek, Write};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// Few, since a row may hold megabytes of images.
const ROWS_AT_ONCE: usize = 8;
const LARGEST_PAGE: usize = 2 << 30;

pub struct ParquetFile {
    name: String,
    data: Readable,
    reader: SerializedFileReader<Source>,
}

struct Source(Readable);

impl Length for Source {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for Source {
    type T = BufReader<Cursor>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, self.0.from(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length > LARGEST_PAGE || start.saturating_add(length as u64) > self.len() {
            return Err(ParquetError::EOF("a page lies outside the file; it may be cut short".into()));
        }
        Ok(self.0.bytes(start, length)?.into())
    }
}

/// The library panics on some broken files.
fn guarded<T>(name: &str, data: &Readable, read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    let broken = |_| Err(ParquetError::General("its parts do not fit together".into()));
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(broken).map_err(|error| unreadable(name, data, error))
}

impl ParquetFile {
    pub fn new(name: &str, data: Readable) -> Result<Self> {
        let reader = guarded(name, &data, || SerializedFileReader::new(Source(data.clone())))?;
        Ok(Self { name: name.into(), data, reader })
    }

    pub fn groups(&self) -> usize {
        self.reader.num_row_groups()
    }

    /// Hands over a group's rows, each with its number in the file. Columns other than `wanted` are null.
    pub fn scan_group(
        &self,
        group: usize,
        wanted: Option<&[&str]>,
        mut each: impl FnMut(u64, DataRow) -> Flow,
    ) -> Flow {
        let metadata = self.reader.metadata();
        let schema = metadata.file_metadata().schema();
        let is_wanted = |name: &str| wanted.is_none_or(|wanted| wanted.iter().any(|other| same_name(name, other)));
        let (read, unread): (Vec<_>, Vec<_>) = schema.get_fields().iter().cloned().partition(|f| is_wanted(f.name()));
        let mut rows = guarded(&self.name, &self.data, || {
            let projection = Type::group_type_builder(schema.name()).with_fields(read).build()?;
            let columns = SchemaDescriptor::new(Arc::new(projection));
            let group = self.reader.get_row_group(group)?;
            TreeBuilder::new().with_batch_size(ROWS_AT_ONCE).as_iter(Arc::new(columns), &*group)
        })?;
        let earlier = metadata.row_groups().iter().take(group).map(|group| group.num_rows().unsigned_abs());
        for number in earlier.fold(1, u64::saturating_add).min(u64::MAX / 2).. {
            let Some(fields) = guarded(&self.name, &self.data, || rows.next().transpose())? else { break };
            let mut members = members(&fields);
            members.extend(unread.iter().map(|column| (column.name().into(), Value::Null)));
            if each(number, DataRow { members, is_all_text: false })?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// For the readers that need to come back to any row.
    pub(super) fn to_json_lines(&self) -> Result<Readable> {
        let failed =
            |error: std::io::Error| Error::failed(format!("cannot make a temporary copy of {}: {error}", self.name));
        let mut copy = BufWriter::new(tempfile::tempfile().map_err(failed)?);
        let mut room = Readable::LARGEST_COPY;
        for group in 0..self.groups() {
            let write = |_, row: DataRow| {
                let line = format!("{}\n", Value::Object(row.members));
                let too_large = || unreadable(&self.name, &self.data, Readable::too_large());
                room = room.checked_sub(line.len() as u64).ok_or_else(too_large)?;
                copy.write_all(line.as_bytes()).map_err(failed).and(super::GO_ON)
            };
            _ = self.scan_group(group, None, write)?;
        }
        let mut copy = copy.into_inner().map_err(|error| failed(error.into_error()))?;
        copy.rewind().and_then(|()| Readable::of(copy)).map_err(failed)
    }
}

fn members(fields: &Fields) -> Map<String, Value> {
    fields.get_column_iter().map(|(name, field)| (name.clone(), json(field))).collect()
}

/// The bytes of an image, audio or video become a data URL.
fn json(field: &Field) -> Value {
    match field {
        Field::Null => Value::Null,
        Field::Bool(flag) => (*flag).into(),
        Field::Str(text) => text.as_str().into(),
        Field::Bytes(bytes) => {
            data_url(bytes.data()).unwrap_or_else(|| String::from_utf8_lossy(bytes.data()).into()).into()
        }
        Field::TimestampMillis(count) | Field::TimestampMicros(count) => (*count).into(),
        Field::Group(fields) => members(fields).into(),
        Field::ListInternal(list) => list.elements().iter().map(json).collect(),
        Field::MapInternal(map) => {
            let key = |key| json(key).as_str().map_or_else(|| key.to_string(), Into::into);
            map.entries().iter().map(|(name, value)| (key(name), json(value))).collect::<Map<_, _>>().into()
        }
        other => serde_json::from_str(&other.to_string()).unwrap_or_else(|_| other.to_string().into()),
    }
}
