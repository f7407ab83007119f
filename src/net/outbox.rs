//! Bytes that wait to be written to a socket. They come in chunks, so that a session's requests can share their history.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};
use std::sync::Arc;

/// The most that one system call takes.
const CHUNKS_AT_ONCE: usize = 1024;

pub type Chunk = Arc<Vec<u8>>;

#[derive(Default)]
pub struct Outbox {
    chunks: VecDeque<Chunk>,
    /// Of the first chunk.
    written: usize,
}

impl Outbox {
    pub fn fill(&mut self, chunks: &[Chunk]) {
        self.chunks.extend(chunks.iter().filter(|chunk| !chunk.is_empty()).cloned());
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// As much as one write takes.
    pub fn write_to(&mut self, socket: &mut impl Write) -> io::Result<()> {
        let Some(first) = self.chunks.front() else { return Ok(()) };
        let rest_of_first = &first[self.written..];
        self.written += if self.chunks.len() == 1 {
            socket.write(rest_of_first)?
        } else {
            let later = self.chunks.iter().skip(1).map(|chunk| chunk.as_slice());
            let slices = [rest_of_first].into_iter().chain(later).take(CHUNKS_AT_ONCE).map(IoSlice::new);
            socket.write_vectored(&Vec::from_iter(slices))?
        };
        while let Some(done) = self.chunks.pop_front_if(|chunk| chunk.len() <= self.written) {
            self.written -= done.len();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_written_once_however_little_a_write_takes() {
        let chunks = ["ab", "", "cdefg", "h", "ij"].map(|text| Arc::new(text.as_bytes().to_vec()));
        for room in 1..12 {
            let mut outbox = Outbox::default();
            outbox.fill(&chunks);
            let mut written = Vec::new();
            while !outbox.is_empty() {
                let mut socket = vec![0; room];
                outbox.write_to(&mut socket.as_mut_slice()).unwrap();
                written.extend(socket.into_iter().filter(|&byte| byte != 0));
            }
            assert_eq!(written, b"abcdefghij", "{room}");
        }
    }
}
