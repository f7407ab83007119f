//! What only Linux offers.

pub mod clock;
pub mod listeners;
pub mod processes;
pub mod sockets;
