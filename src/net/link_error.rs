//! Why a connection failed.

use super::tls;
use std::io;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkErrorKind {
    Resources,
    Connect,
    Proxy,
    Tls,
    Lost,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct LinkError {
    pub kind: LinkErrorKind,
    pub message: String,
}

impl LinkError {
    pub fn new(kind: LinkErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(super) fn lost(error: io::Error) -> Self {
        Self::new(LinkErrorKind::Lost, format!("the connection broke: {error}"))
    }

    pub(super) fn tls(error: rustls::Error) -> Self {
        Self::new(LinkErrorKind::Tls, tls::explain(&error))
    }
}
