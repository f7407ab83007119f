//! Request bytes out and reply values in. Nothing here does I/O or reads a clock.

mod anthropic;
mod chunk;
mod conversation;
mod decoded_event;
mod dialect;
mod http;
mod pattern;
mod pooling;
mod prompt;
mod reply;
mod request;
mod responses;
mod sse;
mod tally;

pub use conversation::Conversation;
pub use decoded_event::error_words;
pub use http::{Piece, ResponseParser};
pub use prompt::{Content, Prompt, image_part, text_part, user_message};
pub use reply::ReplyDecoder;
pub use request::{Call, RequestEncoder};

#[cfg(test)]
mod api_tests;
#[cfg(test)]
mod tests;
