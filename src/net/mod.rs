//! How bytes reach a server: URLs, proxies, TLS and connections, and the secrets that they involve.

mod agent;
mod link;
mod proxy;
mod route;
mod secrets;
mod tls;

pub use agent::download_agent;
pub use link::{Link, LinkError, LinkErrorKind, ReadBuffers};
pub use route::Route;
pub use secrets::{Secrets, basic_credentials, shown_text, shown_url};

/// An environment variable, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
