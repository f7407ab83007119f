//! The two hashes by which hubs name a file's content.

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use std::io::{self, Read};

pub const SHA256_DIGITS: usize = 64;
const GIT_ID_DIGITS: usize = 40;

/// The text in lower case, if it is a SHA-256 or a git id.
pub fn as_hash(text: &str) -> Option<String> {
    let text = text.trim_start_matches("W/").trim_matches('"');
    let is_hash = matches!(text.len(), SHA256_DIGITS | GIT_ID_DIGITS) && text.bytes().all(|b| b.is_ascii_hexdigit());
    is_hash.then(|| text.to_ascii_lowercase())
}

pub fn sha256_of(content: impl Read) -> io::Result<String> {
    finish(Context::new(&SHA256), content)
}

/// 64 bits, to tell things apart by.
pub fn short_hash(text: &str) -> String {
    hex::encode(&ring::digest::digest(&SHA256, text.as_bytes()).as_ref()[..8])
}

/// A large file's hash is its SHA-256, and a small one's is its git blob id.
pub fn has_hash(hash: &str, size: u64, content: impl Read) -> io::Result<bool> {
    if hash.len() == SHA256_DIGITS {
        return Ok(sha256_of(content)? == hash);
    }
    let mut blob = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    blob.update(format!("blob {size}\0").as_bytes());
    Ok(finish(blob, content)? == hash)
}

fn finish(mut hash: Context, mut content: impl Read) -> io::Result<String> {
    let mut buffer = vec![0; 256 << 10];
    loop {
        match content.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finish())),
            count => hash.update(&buffer[..count]),
        }
    }
}
