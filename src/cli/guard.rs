use crate::error::Result;
use crate::server;

pub fn run() -> Result<u8> {
    server::guard().map(|()| 0)
}
