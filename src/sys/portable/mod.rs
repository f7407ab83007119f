//! What stands in for `linux` elsewhere.

pub mod processes;
pub mod sockets;
