//! Request bytes out and reply values in. Nothing here does I/O or reads a clock.

mod chunk;
mod http;
mod reply;
mod request;
mod sse;

pub use chunk::error_words;
pub use http::{Piece, ResponseParser};
pub use reply::ReplyDecoder;
pub use request::{Prompt, RequestEncoder};

#[cfg(test)]
mod tests;
