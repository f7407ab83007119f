//! A blocking HTTP client for downloads and the search index. Measured traffic never uses it.

use super::{proxy, tls};
use crate::error::{Error, Result};
use std::path::Path;
use std::time::Duration;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::Url;

/// It follows no redirect, so that the caller decides where a token may go. `patience` limits each silence.
pub fn download_agent(url: &Url, ca_cert: Option<&Path>, patience: Duration) -> Result<ureq::Agent> {
    let proxy = proxy::proxy_for(url, None)?.map(|proxy| ureq::Proxy::new(proxy.as_str())).transpose();
    let mut tls_config = TlsConfig::builder().unversioned_rustls_crypto_provider(tls::provider());
    if url.scheme() == "https" {
        let given = ca_cert.map(|path| tls::certificates(path, "--ca-cert")).transpose()?.unwrap_or_default();
        let roots: Vec<_> = tls::trusted(&given).iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        tls_config = tls_config.root_certs(RootCerts::new_with_certs(&roots));
    }
    let config = ureq::Agent::config_builder()
        .proxy(proxy.map_err(|error| Error::input(format!("the proxy is not usable: {error}")))?)
        .tls_config(tls_config.build())
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(super::route::USER_AGENT)
        .accept_encoding("identity")
        .timeout_resolve(Some(patience))
        .timeout_connect(Some(patience.min(Duration::from_secs(30))))
        .timeout_per_read(Some(patience));
    Ok(config.build().new_agent())
}
