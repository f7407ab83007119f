//! One end of a connection, with or without TLS.

use crate::sys;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, Connection, RootCertStore, ServerConfig};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;

pub struct Stream {
    socket: TcpStream,
    tls: Option<Connection>,
}

/// From one file with the certificate and its key.
#[expect(deprecated, reason = "ring builds with nothing but a C compiler")]
pub fn server_tls(pem: impl AsRef<Path>) -> io::Result<Arc<ServerConfig>> {
    let certificate = CertificateDer::from_pem_file(&pem).map_err(io::Error::other)?;
    let key = PrivateKeyDer::from_pem_file(&pem).map_err(io::Error::other)?;
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let config = builder.with_no_client_auth().with_single_cert(vec![certificate], key);
    config.map(Arc::new).map_err(io::Error::other)
}

/// It trusts the certificate in that same file.
#[expect(deprecated, reason = "ring builds with nothing but a C compiler")]
pub fn client_tls(pem: impl AsRef<Path>) -> io::Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(pem).map_err(io::Error::other)?).map_err(io::Error::other)?;
    let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

impl Stream {
    pub fn new(socket: TcpStream, mut tls: Option<Connection>) -> Self {
        tls.iter_mut().for_each(|tls| tls.set_buffer_limit(None));
        Self { socket, tls }
    }

    /// Waits until the handshake is over.
    pub fn shake_hands(&mut self) -> io::Result<()> {
        self.tls.iter_mut().try_for_each(|tls| tls.complete_io(&mut self.socket).map(drop))
    }

    /// Reads once. Returns the plain bytes, which lie in one of the two buffers, and when the kernel got them.
    pub fn receive<'a>(&mut self, buf: &'a mut [u8], plain: &'a mut Vec<u8>) -> io::Result<(&'a [u8], i64)> {
        let (count, arrived) = sys::receive(self.socket.as_raw_fd(), buf)?;
        let mut bytes = &buf[..count];
        match &mut self.tls {
            _ if count == 0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            None => {}
            Some(tls) => {
                plain.clear();
                while !bytes.is_empty() && tls.read_tls(&mut bytes)? > 0 {
                    let ready = tls.process_new_packets().map_err(io::Error::other)?.plaintext_bytes_to_read();
                    let had = plain.len();
                    plain.resize(had + ready, 0);
                    tls.reader().read_exact(&mut plain[had..])?;
                }
                while tls.wants_write() {
                    tls.write_tls(&mut self.socket)?;
                }
                bytes = plain;
            }
        }
        Ok((bytes, arrived))
    }

    /// Returns the time just before the write, which comes after encrypting.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<i64> {
        let Some(tls) = &mut self.tls else {
            let now = sys::now();
            return self.socket.write_all(bytes).map(|()| now);
        };
        tls.writer().write_all(bytes)?;
        let now = sys::now();
        while tls.wants_write() {
            tls.write_tls(&mut self.socket)?;
        }
        Ok(now)
    }
}
