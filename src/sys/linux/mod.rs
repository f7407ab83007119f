//! What only Linux offers.

pub mod processes;
pub mod sockets;
