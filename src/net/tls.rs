//! Whom to trust, and what to show the server.

use crate::error::{Error, Result, require};
use crate::settings::TargetSettings;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use std::path::Path;
use std::sync::Arc;

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with nothing but a C compiler")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

pub fn client_config(settings: &TargetSettings) -> Result<Arc<ClientConfig>> {
    let given =
        settings.ca_cert.as_deref().map(|path| certificates(path, "--ca-cert")).transpose()?.unwrap_or_default();
    let chain = if settings.insecure { None } else { Some(chain_verifier(&given)?) };
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(Error::failed)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { chain, given, provider: provider() }));
    let mut config = match &settings.client_cert {
        None => builder.with_no_client_auth(),
        Some(path) => {
            let chain = certificates(path, "--client-cert")?;
            let key_path = settings.client_key.as_ref().unwrap_or(path);
            let key = PrivateKeyDer::from_pem_file(key_path).map_err(|error| {
                Error::input(format!(
                    "no unencrypted private key in {} ({error}); see --client-key",
                    key_path.display()
                ))
            })?;
            let unfit = |error| Error::input(format!("{} does not go with its key: {error}", path.display()));
            builder.with_client_auth_cert(chain, key).map_err(unfit)?
        }
    };
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

/// The system's certificates, and those given.
pub fn trusted(given: &[CertificateDer<'static>]) -> Vec<CertificateDer<'static>> {
    [rustls_native_certs::load_native_certs().certs, given.to_vec()].concat()
}

pub fn certificates(path: &Path, flag: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| Error::input(format!("cannot read {flag} {}: {error}", path.display())))?;
    require!(!found.is_empty(), "{flag} {} holds no PEM certificate", path.display());
    Ok(found)
}

fn chain_verifier(given: &[CertificateDer<'static>]) -> Result<Arc<WebPkiServerVerifier>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted(given));
    WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider())
        .build()
        .map_err(|_| Error::input("this system has no CA certificates; install them, or use --ca-cert"))
}

#[derive(Debug)]
struct Verifier {
    /// `None` with `--insecure`.
    chain: Option<Arc<WebPkiServerVerifier>>,
    given: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        match chain.verify_server_cert(own, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks a self-signed certificate as a CA, which webpki refuses as a server's own.
            // Its dates were checked before that.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if self.given.contains(own) => {
                verify_server_name(&ParsedCertificate::try_from(own)?, name).map(|()| ServerCertVerified::assertion())
            }
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

/// The error, with what to try.
pub fn explain(error: &rustls::Error) -> String {
    let advice = match error {
        rustls::Error::InvalidCertificate(_) => "; trust the server's certificate with --ca-cert, or use --insecure",
        rustls::Error::InvalidMessage(_) => "; the server may speak plain http://",
        rustls::Error::AlertReceived(_) => "; the server may want a --client-cert that it trusts",
        _ => "",
    };
    format!("TLS failed: {error}{advice}")
}
