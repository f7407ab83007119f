//! Texts that wait in a temporary file, so that a suite or a report of any size takes little memory.

use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

/// A few results need no file.
const BYTES_IN_MEMORY: u64 = 256 << 10;

static CURRENT: Mutex<Weak<Shelf>> = Mutex::new(Weak::new());

/// Its file has no name, and goes with the last text or with the process.
#[derive(Debug, Default)]
struct Shelf {
    file: OnceLock<Option<File>>,
    bytes: AtomicU64,
}

#[derive(Debug, Clone)]
pub struct Shelved {
    shelf: Arc<Shelf>,
    place: Place,
}

#[derive(Debug, Clone)]
enum Place {
    Memory(Box<str>),
    File { offset: u64, bytes: usize },
}

impl Shelved {
    pub fn new(text: &str) -> Self {
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        let shelf = current.upgrade().unwrap_or_default();
        *current = Arc::downgrade(&shelf);
        Self::on(shelf, text)
    }

    /// A text stays in memory where the disk is full, or no file can be made.
    fn on(shelf: Arc<Shelf>, text: &str) -> Self {
        let write = |offset: u64| {
            let file = shelf.file.get_or_init(|| tempfile::tempfile().ok()).as_ref()?;
            file.write_all_at(text.as_bytes(), offset).ok().map(|()| Place::File { offset, bytes: text.len() })
        };
        let offset = shelf.bytes.fetch_add(text.len() as u64, Relaxed).checked_sub(BYTES_IN_MEMORY);
        Self { place: offset.and_then(write).unwrap_or_else(|| Place::Memory(text.into())), shelf }
    }

    fn len(&self) -> usize {
        match &self.place {
            Place::Memory(text) => text.len(),
            Place::File { bytes, .. } => *bytes,
        }
    }

    /// Only a failing disk loses a text. As with swap, that ends the program: a report must not have silent gaps.
    pub fn text(&self) -> Cow<'_, str> {
        let offset = match &self.place {
            Place::Memory(text) => return Cow::Borrowed(text),
            Place::File { offset, .. } => *offset,
        };
        let (mut bytes, file) = (vec![0; self.len()], self.shelf.file.get().and_then(Option::as_ref));
        let text = file.and_then(|file| file.read_exact_at(&mut bytes, offset).ok()).and(String::from_utf8(bytes).ok());
        text.expect("a temporary file cannot be read back; set TMPDIR to a folder on a sound disk").into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_come_back_from_a_file_and_stay_in_memory_where_that_takes_none() {
        let texts = Vec::from_iter((0..200).map(|number| format!("é{number} ").repeat(number * 10)));
        let with = |file: Option<File>| Shelf { file: file.into(), ..Shelf::default() };
        let read_only = File::open(std::env::current_exe().unwrap()).unwrap();
        for (shelf, takes_texts) in [(Shelf::default(), true), (with(Some(read_only)), false), (with(None), false)] {
            let shelf = Arc::new(shelf);
            let all = Vec::from_iter(texts.iter().map(|text| Shelved::on(shelf.clone(), text)));
            assert_eq!(Vec::from_iter(all.iter().map(Shelved::text)), texts);
            let is_in_file = |number: usize| matches!(all[number].place, Place::File { .. });
            assert_eq!([1, 199].map(is_in_file), [false, takes_texts]);
        }
    }
}
