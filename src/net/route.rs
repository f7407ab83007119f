//! One base URL, worked out: where to connect, and the head of each request.

use super::environment::variable;
use super::link_error::{LinkError, LinkErrorKind};
use super::secrets::{Secrets, basic_credentials, shown_text, shown_url};
use super::{proxy, tls};
use crate::error::{Error, Result, require};
use crate::settings::{Api, Backend, TargetSettings};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use std::net::{Ipv6Addr, SocketAddr, TcpStream};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use ureq::http::{HeaderName, HeaderValue};
use url::{Position, Url};

pub const USER_AGENT: &str = concat!("tokpace/", env!("CARGO_PKG_VERSION"));

const DEFAULT_HOST: &str = "127.0.0.1";
const ANTHROPIC_VERSION: &str = "2023-06-01";
const AZURE_DEPLOYMENTS: &str = "/openai/deployments/";
const AZURE_HOSTS: [&str; 3] = [".openai.azure.", ".cognitiveservices.azure.", ".services.ai.azure."];
/// How every JSON web token begins.
const TOKEN_START: &str = "eyJ";

pub struct Route {
    /// Where the measured requests go.
    url: Url,
    /// The path under which `/health`, `/tokenize` and the like lie.
    root: String,
    models_path: String,
    headers: Vec<(String, String)>,
    proxy: Option<Proxy>,
    pub(super) tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    address: OnceLock<SocketAddr>,
    pub secrets: Secrets,
}

struct Proxy {
    url: Url,
    /// A whole header line, or nothing.
    authorization: String,
}

impl Route {
    pub fn all(settings: &TargetSettings, backend: Backend) -> Result<Vec<Self>> {
        let given = settings.host.as_deref().unwrap_or(DEFAULT_HOST);
        let host = given.parse::<Ipv6Addr>().map_or_else(|_| given.to_owned(), |address| format!("[{address}]"));
        require!(
            !settings.base_url.is_empty() || !host.contains(['/', '@']),
            "--host takes a name or an address; give a URL with --base-url"
        );
        let mut bases: Vec<String> = settings.base_url.iter().map(|base| base.0.clone()).collect();
        if bases.is_empty() {
            bases.push(format!("http://{host}:{}", settings.port.unwrap_or(backend.usual_port())));
        }
        let bases = bases.iter().map(|base| parse_base(base)).collect::<Result<Vec<_>>>()?;
        let needs_tls = bases.iter().any(|base| base.scheme() == "https");
        let tls = needs_tls.then(|| tls::client_config(settings)).transpose()?;
        bases.into_iter().map(|base| Self::new(base, settings, backend, tls.clone())).collect()
    }

    /// For a further URL beside these routes. Keys and headers go only to the servers that they are for.
    pub fn beside(routes: &[Self], url: &str, settings: &TargetSettings) -> Result<Self> {
        let url = parse_base(url)?;
        let is_same_server = routes.iter().any(|route| route.url.origin() == url.origin());
        let mut settings = TargetSettings { endpoint: None, ..settings.clone() };
        if !is_same_server {
            settings.api_key = None;
            settings.header = Vec::new();
        }
        let tls = (url.scheme() == "https").then(|| tls::client_config(&settings)).transpose()?;
        let mut route = Self::new(url, &settings, Backend::Openai, tls)?;
        route.headers.retain(|(name, value)| is_same_server || !(value.starts_with("Bearer ") || name == "api-key"));
        Ok(route)
    }

    fn new(base: Url, settings: &TargetSettings, backend: Backend, tls: Option<Arc<ClientConfig>>) -> Result<Self> {
        let base_path = base.path().trim_end_matches('/');
        let url = endpoint_url(&base, settings.endpoint.as_ref().map(|endpoint| endpoint.0.as_str()), backend)?;
        let root = base_path.trim_end_matches(backend.path()).trim_end_matches("/v1").to_owned();
        let beside_endpoint = url.path().strip_suffix(backend.path()).filter(|api| *api != root || has_version(api));
        let models_path = beside_endpoint.map_or_else(|| format!("{root}/v1/models"), |api| format!("{api}/models"));

        let mut secrets = Secrets::of(settings);
        url.query_pairs().for_each(|(_, value)| secrets.add(&value));
        let headers = headers(&url, settings, backend.api(), &mut secrets)?;
        let proxy = proxy::proxy_for(&url, settings.proxy.as_ref().map(|proxy| proxy.0.as_str()))?.map(|url| {
            let line = basic_credentials(&url, &mut secrets).map(|value| format!("Proxy-Authorization: {value}\r\n"));
            Proxy { url, authorization: line.unwrap_or_default() }
        });
        let tls = match tls.filter(|_| url.scheme() == "https") {
            None => None,
            Some(config) => {
                let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
                let unfit = |_| Error::input(format!("{} has a host name that TLS cannot carry", shown_url(&url)));
                Some((config, ServerName::try_from(host).map_err(unfit)?))
            }
        };
        Ok(Self { url, root, models_path, headers, proxy, tls, address: OnceLock::new(), secrets })
    }

    /// The measured URL, fit to be shown.
    pub fn shown(&self) -> String {
        shown_url(&self.url)
    }

    pub fn shown_at(&self, path: &str) -> String {
        format!("{}://{}{path}", self.url.scheme(), &self.url[Position::BeforeHost..Position::AfterPort])
    }

    pub fn shown_proxy(&self) -> Option<String> {
        self.proxy.as_ref().map(|proxy| shown_url(&proxy.url))
    }

    /// There a request names a deployment, which is not in the list of models.
    pub fn is_azure(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default();
        self.url.path().contains(AZURE_DEPLOYMENTS) || AZURE_HOSTS.iter().any(|part| host.contains(part))
    }

    pub fn is_loopback(&self) -> bool {
        proxy::is_loopback(&self.url)
    }

    /// Where the server listens, if that is on this machine's loopback and no proxy is between.
    pub fn local_address(&self) -> Option<SocketAddr> {
        (self.is_loopback() && self.proxy.is_none()).then(|| self.address().ok()).flatten()
    }

    pub fn models_path(&self) -> &str {
        &self.models_path
    }

    /// The path of one of the server's own routes, such as `/health`.
    pub fn server_path(&self, name: &str) -> String {
        format!("{}{name}", self.root)
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.headers.iter().any(|(known, _)| known.eq_ignore_ascii_case(name))
    }

    pub fn post_head(&self) -> String {
        self.head("POST", self.url.path())
    }

    /// The request line and every header but the length.
    pub fn head(&self, method: &str, path: &str) -> String {
        let forwarder = self.proxy.as_ref().filter(|_| self.tls.is_none());
        let place = if forwarder.is_some() { self.shown_at(path) } else { path.to_owned() };
        let separator = if path.contains('?') { '&' } else { '?' };
        let query = self.url.query().map(|query| format!("{separator}{query}")).unwrap_or_default();
        let mut head = format!("{method} {place}{query} HTTP/1.1\r\n");
        head.extend(self.headers.iter().flat_map(|(name, value)| [name, ": ", value, "\r\n"]));
        head + forwarder.map_or("", |proxy| &proxy.authorization)
    }

    /// What to ask the proxy before TLS can start.
    pub(super) fn tunnel_request(&self) -> Option<String> {
        let proxy = self.proxy.as_ref().filter(|_| self.tls.is_some())?;
        let place = format!("{}:{}", self.url.host_str()?, self.url.port_or_known_default()?);
        Some(format!("CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{}\r\n", proxy.authorization))
    }

    /// Resolves the name once, so that no lookup falls into the run. Of several addresses it takes one that answers.
    pub fn address(&self) -> Result<SocketAddr, LinkError> {
        if let Some(address) = self.address.get() {
            return Ok(*address);
        }
        let url = self.proxy.as_ref().map_or(&self.url, |proxy| &proxy.url);
        let unknown = |why: &dyn std::fmt::Display| {
            LinkError::new(
                LinkErrorKind::Connect,
                format!("cannot resolve {}: {why}", url.host_str().unwrap_or_default()),
            )
        };
        let candidates = url.socket_addrs(|| None).map_err(|error| unknown(&error))?;
        let mut outcome = Err(unknown(&"it has no address"));
        for &address in &candidates {
            let only_one = candidates.len() == 1;
            match if only_one { Ok(()) } else { TcpStream::connect_timeout(&address, Duration::from_secs(3)).map(drop) }
            {
                Ok(()) => return Ok(*self.address.get_or_init(|| address)),
                Err(error) => outcome = Err(self.connect_error(&error)),
            }
        }
        outcome
    }

    pub(super) fn connect_error(&self, error: &std::io::Error) -> LinkError {
        let short_of = match error.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE) => "open files; raise `ulimit -n`",
            Some(libc::EADDRNOTAVAIL | libc::EADDRINUSE) => "local ports, or has no address on that network",
            Some(libc::ENOMEM | libc::ENOBUFS | libc::ENOSPC) => "memory for sockets",
            _ => {
                return match self.shown_proxy() {
                    Some(proxy) => {
                        LinkError::new(LinkErrorKind::Proxy, format!("cannot connect to the proxy {proxy}: {error}"))
                    }
                    None => LinkError::new(LinkErrorKind::Connect, format!("cannot connect: {error}")),
                };
            }
        };
        LinkError::new(LinkErrorKind::Resources, format!("the client ran out of {short_of} ({error})"))
    }
}

fn parse_base(text: &str) -> Result<Url> {
    let shown = shown_text(text);
    require!(
        ["http://", "https://"].iter().any(|scheme| text.trim().to_ascii_lowercase().starts_with(scheme)),
        "the base URL {shown} must start with http:// or https://"
    );
    Url::parse(text).map_err(|error| Error::input(format!("the base URL {shown} is not valid: {error}")))
}

/// Whether the routes follow it with no `/v1` between, as after `/api/v3`, Gemini's `/v1beta/openai` or an Azure deployment.
fn has_version(base_path: &str) -> bool {
    let last = base_path.trim_end_matches("/openai").rsplit('/').next().unwrap_or_default();
    let after_number = last.strip_prefix('v').map(|rest| (rest, rest.trim_start_matches(|c: char| c.is_ascii_digit())));
    let is_version = after_number.is_some_and(|(rest, stage)| {
        stage.len() < rest.len() && (stage.is_empty() || stage.starts_with("beta") || stage.starts_with("alpha"))
    });
    is_version || base_path.contains(AZURE_DEPLOYMENTS)
}

fn endpoint_url(base: &Url, endpoint: Option<&str>, backend: Backend) -> Result<Url> {
    let base_path = base.path().trim_end_matches('/');
    // Gateways call all kinds of routes `/generate`.
    let named_by = |path: &str| Backend::for_path(path).filter(|&named| named != Backend::Sglang || named == backend);
    let mut url = base.clone();
    match endpoint {
        Some(endpoint) => {
            let (path, query) = endpoint.split_once('?').map_or((endpoint, base.query()), |(p, q)| (p, Some(q)));
            url.set_path(&format!("{base_path}/{}", path.trim_start_matches('/')));
            url.set_query(query);
        }
        None if named_by(base_path).is_some() => {}
        None if has_version(base_path) && !base_path.ends_with("/v1") => {
            url.set_path(&format!("{base_path}{}", backend.path()));
        }
        None => url.set_path(&format!(
            "{}{}{}",
            base_path.trim_end_matches("/v1"),
            backend.version_prefix(),
            backend.path()
        )),
    }
    let path = url.path().trim_end_matches('/');
    let shown = shown_url(&url);
    require!(!path.contains("/v1/v1/"), "{shown} has /v1 twice; take it off --base-url");
    // vLLM's two routes for vectors take the same bodies.
    let is_for_vectors = |backend: Backend| matches!(backend.api(), Api::Embeddings | Api::ChatEmbeddings);
    let suits = |other: &Backend| other.api() == backend.api() || (is_for_vectors(*other) && is_for_vectors(backend));
    if let Some(other) = named_by(path).filter(|other| !suits(other)) {
        return Err(Error::input(format!(
            "{shown} does not suit --backend {}; use --backend {}",
            backend.name(),
            other.name()
        )));
    }
    Ok(url)
}

fn headers(url: &Url, settings: &TargetSettings, api: Api, secrets: &mut Secrets) -> Result<Vec<(String, String)>> {
    let host = &url[Position::BeforeHost..Position::AfterPort];
    let standard = [
        ("Host", host),
        ("User-Agent", USER_AGENT),
        ("Accept", "*/*"),
        ("Accept-Encoding", "identity"),
        ("Content-Type", "application/json"),
    ];
    let mut headers = standard.map(|(name, value)| (name.to_owned(), value.to_owned())).to_vec();
    let given = settings.api_key.as_ref().map(|key| key.0.trim().to_owned());
    let openai = variable("OPENAI_API_KEY");
    let anthropic = variable("ANTHROPIC_API_KEY");
    [&given, &openai, &anthropic].into_iter().flatten().for_each(|key| secrets.add(key));
    let basic = basic_credentials(url, secrets).filter(|_| given.is_none());
    let key = given.or(anthropic.filter(|_| api == Api::Anthropic)).or(openai);
    // An Azure deployment takes only Entra's tokens as a bearer's, and its own keys in a header of their own.
    let is_azures = |key: &String| url.path().contains(AZURE_DEPLOYMENTS) && !key.starts_with(TOKEN_START);
    headers.extend(key.clone().filter(is_azures).map(|key| ("api-key".into(), key)));
    let authorization = basic.or_else(|| Some(format!("Bearer {}", key.as_ref().filter(|key| !is_azures(key))?)));
    headers.extend(authorization.map(|value| ("Authorization".into(), value)));
    if api == Api::Anthropic {
        // Anthropic reads the key from its own header, and engines that copy its API from the usual one.
        headers.extend(key.map(|key| ("x-api-key".into(), key)));
        headers.push(("anthropic-version".into(), ANTHROPIC_VERSION.into()));
    }

    for (place, header) in settings.header.iter().enumerate() {
        let pair = header.0.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
        let Some((name, value)) = pair.filter(|(name, _)| HeaderName::try_from(*name).is_ok()) else {
            return Err(Error::input(format!("--header number {} must have the form NAME=VALUE", place + 1)));
        };
        require!(
            !["content-length", "transfer-encoding"].iter().any(|own| name.eq_ignore_ascii_case(own)),
            "--header cannot set {name}: tokpace frames each body itself"
        );
        secrets.add(value);
        secrets.add(value.rsplit(' ').next().unwrap_or_default());
        headers.retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        headers.push((name.into(), value.into()));
    }
    for (name, value) in &headers {
        require!(
            HeaderValue::try_from(value).is_ok(),
            "the {name} header's value has a line break or control character"
        );
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::RunSpec;

    fn route(flags: &str) -> Result<Route> {
        let settings = RunSpec::from_flags(flags)?;
        Ok(Route::all(&settings.target, settings.request.backend)?.remove(0))
    }

    #[test]
    fn base_urls_are_understood_as_people_write_them() {
        for base in [
            "http://localhost:1/gw",
            "http://localhost:1/gw/",
            "http://localhost:1/gw/v1",
            "http://localhost:1/gw/v1/completions",
        ] {
            let route = route(&format!("--base-url {base}")).unwrap();
            assert_eq!(route.shown(), "http://localhost:1/gw/v1/completions");
            assert_eq!((route.models_path(), route.server_path("/health").as_str()), ("/gw/v1/models", "/gw/health"));
        }
        assert_eq!(route("--host ::1 --backend openai-chat").unwrap().shown(), "http://[::1]:8000/v1/chat/completions");
        assert_eq!(route("--endpoint /api/v2/completions").unwrap().models_path(), "/api/v2/models");
    }

    #[test]
    fn a_base_that_has_its_own_version_gets_no_other() {
        for (base, api) in [
            ("/v1beta/openai/", "/v1beta/openai"),
            ("/api/paas/v4", "/api/paas/v4"),
            ("/api/paas/v4/chat/completions", "/api/paas/v4"),
            ("/v1/openai", "/v1/openai"),
            ("/openai", "/openai/v1"),
            ("/v100-pool", "/v100-pool/v1"),
        ] {
            let route = route(&format!("--base-url http://localhost:1{base} --backend openai-chat")).unwrap();
            assert_eq!(route.shown(), format!("http://localhost:1{api}/chat/completions"));
            assert_eq!(route.models_path(), format!("{api}/models"));
        }
    }

    #[test]
    fn an_azure_deployment_gets_its_key_in_its_own_header() {
        let flags = "--base-url http://localhost:1/openai/deployments/d?api-version=1 --backend openai-chat --api-key";
        let [key, token] = ["abcdef", "eyJabc"].map(|key| route(&format!("{flags} {key}")).unwrap().post_head());
        assert!(key.starts_with("POST /openai/deployments/d/chat/completions?api-version=1 "), "{key}");
        assert_eq!([key.contains("api-key: abcdef"), key.contains("Bearer")], [true, false]);
        assert_eq!([token.contains("api-key"), token.contains("Bearer eyJabc")], [false, true]);
    }

    #[test]
    fn a_url_shows_no_password_or_query_value() {
        let route = route("--base-url http://me:p%40ssword@localhost:1 --endpoint /v1/completions?key=hidden").unwrap();
        assert_eq!(route.shown(), "http://localhost:1/v1/completions?key=***");
        assert!(route.post_head().starts_with("POST /v1/completions?key=hidden HTTP/1.1\r\n"));
        assert!(route.post_head().contains("Authorization: Basic bWU6cEBzc3dvcmQ=\r\n"));
    }
}
