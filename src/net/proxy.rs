//! Which proxy, if any, a URL goes through.

use super::environment::variable;
use super::secrets::shown_text;
use crate::error::{Error, Result, require};
use ipnet::IpNet;
use std::net::IpAddr;
use url::{Host, Url};

/// `flag` wins over the environment.
pub fn proxy_for(url: &Url, flag: Option<&str>) -> Result<Option<Url>> {
    let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_ascii_uppercase()));
    let chosen = match flag {
        Some("none" | "") => None,
        Some(proxy) => Some(proxy.to_owned()),
        None if is_loopback(url) || is_exempt(url, &either_case("no_proxy").unwrap_or_default()) => None,
        None => either_case(&format!("{}_proxy", url.scheme())).or_else(|| either_case("all_proxy")),
    };
    let Some(text) = chosen else { return Ok(None) };
    let proxy = Url::parse(&if text.contains("://") { text.clone() } else { format!("http://{text}") })
        .map_err(|error| Error::input(format!("the proxy {} is not a URL: {error}", shown_text(&text))))?;
    require!(
        proxy.scheme() == "http",
        "the proxy {} is not an http:// proxy, the only kind supported; name another in https_proxy, or exempt the host in no_proxy. For the server, --proxy does both",
        shown_text(&text)
    );
    Ok(Some(proxy))
}

fn address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
        Host::Domain(_) => None,
    }
}

pub fn is_loopback(url: &Url) -> bool {
    address(url).is_some_and(|address| address.is_loopback() || address.is_unspecified())
        || url.domain().is_some_and(|name| name == "localhost" || name.ends_with(".localhost"))
}

fn is_exempt(url: &Url, no_proxy: &str) -> bool {
    let host = url.host_str().unwrap_or_default();
    let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
    no_proxy.split([',', ' ']).filter(|entry| !entry.is_empty()).any(|entry| {
        let range = entry.parse::<IpNet>().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from));
        let name = entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches(['*', '.']).to_ascii_lowercase();
        match range {
            Ok(range) => address(url).is_some_and(|address| range.contains(&address)),
            Err(_) => entry == "*" || host == name || host.ends_with(&format!(".{name}")),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_entries_match_names_ports_and_ranges() {
        let exempt = |url, list| is_exempt(&Url::parse(url).unwrap(), list);
        assert!(exempt("http://a.example.test", "other.test, .Example.test"));
        assert!(!exempt("http://badexample.test", "example.test"));
        assert!(exempt("http://gpu:8000", "gpu:8000"));
        assert!(!exempt("http://gpu:8001", "gpu:8000"));
        assert!(exempt("http://10.1.2.3", "10.0.0.0/8"));
        assert!(exempt("http://[fd00::1]", "fd00::1"));
        assert!(!exempt("http://11.1.2.3", "10.0.0.0/8,"));
        assert!(exempt("http://anything", "*"));
    }
}
