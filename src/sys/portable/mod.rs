//! What stands in for `linux` elsewhere.

pub mod clock;
pub mod listeners;
pub mod processes;
pub mod sockets;
