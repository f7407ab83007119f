//! Request bytes out and reply values in. Nothing here does I/O or reads a clock.

mod anthropic;
mod carried_reply;
mod chunk;
mod decoded_event;
mod dialect;
mod draft;
mod form;
mod generate;
mod growing_event;
mod http;
mod identity;
mod pattern;
mod pattern_gaps;
mod pcm;
mod pooling;
mod prompt;
mod reply;
mod request;
mod responses;
mod speech;
mod sse;
mod tally;
mod transcription;

pub use carried_reply::{CarriedReply, ToolCall};
pub use decoded_event::error_words;
pub use draft::{Draft, KeptReply, Part};
pub use form::form_fields;
pub use http::{Piece, ResponseParser};
pub use identity::AgentName;
pub use pcm::{PcmFormat, WavStart};
pub use prompt::{Content, MediaKind, Prompt, audio_part, image_part, text_part, user_message};
pub use reply::ReplyDecoder;
pub use request::{Call, Members, RequestEncoder, within_quotes};

#[cfg(test)]
mod api_tests;
#[cfg(test)]
mod audio_tests;
#[cfg(test)]
mod tests;
