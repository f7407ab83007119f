//! One model of a session, whatever it was read from: a graph of requests, whose prompts are paths in a forest.

mod corpus;
mod forest;
mod joining;
mod overheads;
mod script;

pub use corpus::{Corpus, Dealer, Joining, Pacing};
pub use forest::{Forest, Growth, Message, Passage, Place, Span, Speaker, StoredMessage};
pub use overheads::Overheads;
pub use script::{Node, Script, StoredMembers, Wait};
