//! A request that is ready to send.

use crate::net::Chunk;
use crate::record::{Asked, Nanos};
use crate::settings::Api;

pub struct Request {
    /// From the start of the run.
    pub offset: Nanos,
    pub asked: Asked,
    pub api: Api,
    pub choices: u32,
    /// Its head and its body.
    pub chunks: Vec<Chunk>,
}
