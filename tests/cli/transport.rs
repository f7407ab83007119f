//! TLS, proxies and IPv6.

use crate::mock::*;
use crate::support::Workspace;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;

fn parameters(is_ca: bool) -> CertificateParams {
    let mut parameters = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    parameters.distinguished_name.push(rcgen::DnType::CommonName, if is_ca { "authority" } else { "leaf" });
    parameters.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
    parameters
}

#[derive(PartialEq)]
pub enum Kind {
    Signed,
    SelfSigned,
    WantsClientCertificate,
}

/// Writes `ca.pem`, `client.pem` and `client.key`.
#[expect(deprecated, reason = "the default provider is ring, as in the program")]
pub fn tls_server(workspace: &Workspace, kind: Kind) -> Mock {
    let authority = CertifiedIssuer::self_signed(parameters(true), KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = parameters(false).signed_by(&key, &authority).unwrap();
    workspace.write("ca.pem", authority.pem());
    workspace.write("client.pem", leaf.pem());
    workspace.write("client.key", key.serialize_pem());
    let builder = if kind == Kind::WantsClientCertificate {
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone()).unwrap();
        ServerConfig::builder().with_client_cert_verifier(WebPkiClientVerifier::builder(roots.into()).build().unwrap())
    } else {
        ServerConfig::builder().with_no_client_auth()
    };
    let (shown, key) = if kind == Kind::SelfSigned { (authority.der(), authority.key()) } else { (leaf.der(), &key) };
    let config = builder.with_single_cert(vec![shown.clone()], key.serialize_der().try_into().unwrap()).unwrap();
    Mock::on(TcpListener::bind("127.0.0.1:0").unwrap(), Some(Arc::new(config)), |_| None)
}

#[test]
fn a_certificate_is_verified_against_the_systems_store_or_the_one_given() {
    for kind in [Kind::Signed, Kind::SelfSigned] {
        let is_signed = kind == Kind::Signed;
        let workspace = Workspace::new();
        let mock = tls_server(&workspace, kind);
        let refused = workspace.serve(&mock.url, "");
        assert!(refused.exit != Some(0));
        assert!(refused.stderr.contains("--ca-cert"));
        assert!(mock.requests().is_empty());
        let wrong_name = workspace.serve(&mock.url.replace("127.0.0.1", "localhost"), "--ca-cert ca.pem");
        assert!(wrong_name.stderr.contains("not valid for name"));
        assert!(mock.requests().is_empty());
        assert_eq!(workspace.serve(&mock.url, "--ca-cert ca.pem --input-len 100000").outcome(), (0, 6, 0));
        assert_eq!(workspace.serve(&mock.url, "--insecure").outcome(), (0, 6, 0));
        if is_signed {
            assert_eq!(workspace.with("SSL_CERT_FILE", "ca.pem").serve(&mock.url, "").outcome(), (0, 6, 0));
        }
    }
}

#[test]
fn a_client_certificate_is_shown() {
    let workspace = Workspace::new();
    let mock = tls_server(&workspace, Kind::WantsClientCertificate);
    assert!(workspace.serve(&mock.url, "--ca-cert ca.pem").exit == Some(1));
    assert!(mock.requests().is_empty());
    let ran = workspace.serve(&mock.url, "--ca-cert ca.pem --client-cert client.pem --client-key client.key");
    assert_eq!(ran.outcome(), (0, 6, 0));
    if cfg!(target_os = "linux") {
        assert!(ran.ours("/client/reads_with_kernel_stamp").as_u64().unwrap() > 0);
    }
}

#[test]
fn the_environments_proxy_is_used_and_recorded_but_never_for_loopback() {
    let proxy = Mock::healthy();
    let server = Mock::healthy();
    let workspace = Workspace::new().with("http_proxy", &proxy.url.replace("://", "://me:word@"));
    assert!(workspace.serve(&server.url, "").ours("/server/proxy").is_null());
    assert!(proxy.requests().is_empty());

    let ran = workspace.serve("http://engine.invalid:8000", "");
    assert_eq!(
        (ran.outcome(), ran.ours("/server/proxy").as_str()),
        ((0, 6, 0), Some(format!("{}/", proxy.url).as_str()))
    );
    let sent = &proxy.generations()[0];
    assert_eq!(sent.path, "http://engine.invalid:8000/v1/completions");
    assert_eq!(
        [sent.header("host"), sent.header("proxy-authorization")],
        [Some("engine.invalid:8000"), Some("Basic bWU6d29yZA==")]
    );
}

#[test]
fn tls_goes_through_a_tunnel() {
    let workspace = Workspace::new();
    let mock = tls_server(&workspace, Kind::Signed);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (asked, tunnels) = mpsc::channel();
    let proxy = listener.local_addr().unwrap();
    let server = mock.url.replace("https://", "");
    let expected = format!("CONNECT {server} HTTP/1.1");
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            asked.send(head[0].clone()).unwrap();
            let upstream = TcpStream::connect(&server).unwrap();
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), upstream.try_clone().unwrap()), (upstream, client)]
            {
                thread::spawn(move || io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write)));
            }
        }
    });
    assert_eq!(workspace.serve(&mock.url, &format!("--ca-cert ca.pem --proxy {proxy}")).outcome(), (0, 6, 0));
    assert_eq!(tunnels.try_iter().last(), Some(expected));

    let refusing = Mock::new(|_| Some(plain(403, "")));
    let ran = workspace.serve(&mock.url, &format!("--ca-cert ca.pem --proxy {}", refusing.url));
    assert!(ran.stderr.contains("the proxy refused a tunnel: HTTP 403"));
}

#[test]
fn ipv6_works_as_a_url_and_as_a_host() {
    let listener = TcpListener::bind("[::1]:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let workspace = Workspace::new();
    let mock = Mock::on(listener, None, |_| None);
    assert_eq!(workspace.serve(&mock.url, "").outcome(), (0, 6, 0));
    assert_eq!(workspace.run(&format!("serve --host ::1 --port {port} --num-prompts 1 --output-len 1")).exit, Some(0));
    assert_eq!(mock.generations()[6].header("host"), Some(format!("[::1]:{port}").as_str()));
}
