//! How bytes reach a server: URLs, proxies, TLS and connections, and the secrets that they involve.

mod agent;
mod environment;
mod link;
mod link_error;
mod outbox;
mod proxy;
mod route;
mod secrets;
mod tls;

pub use agent::download_agent;
pub use environment::variable;
pub use link::{Link, ReadBuffers};
pub use link_error::{LinkError, LinkErrorKind};
pub use outbox::Chunk;
pub use route::Route;
pub use secrets::{Secrets, basic_credentials, shown_text, shown_url};
