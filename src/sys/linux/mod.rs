//! What only Linux offers.

pub mod clock;
pub mod processes;
pub mod sockets;
