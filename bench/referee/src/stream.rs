//! The server's end of a connection, with or without TLS.

use crate::sys;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;

pub struct Stream {
    socket: TcpStream,
    tls: Option<ServerConnection>,
}

/// From one file with the certificate and its key.
#[expect(deprecated, reason = "ring builds with nothing but a C compiler")]
pub fn tls_from(pem: impl AsRef<Path>) -> io::Result<Arc<ServerConfig>> {
    let certificate = CertificateDer::from_pem_file(&pem).map_err(io::Error::other)?;
    let key = PrivateKeyDer::from_pem_file(&pem).map_err(io::Error::other)?;
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let config = builder.with_no_client_auth().with_single_cert(vec![certificate], key);
    config.map(Arc::new).map_err(io::Error::other)
}

impl Stream {
    pub fn new(socket: TcpStream, config: Option<Arc<ServerConfig>>) -> io::Result<Self> {
        let mut tls = config.map(ServerConnection::new).transpose().map_err(io::Error::other)?;
        tls.iter_mut().for_each(|tls| tls.set_buffer_limit(None));
        Ok(Self { socket, tls })
    }

    /// Reads once into `inbox`, and returns when the kernel got those bytes.
    pub fn receive(&mut self, buf: &mut [u8], inbox: &mut Vec<u8>) -> io::Result<i64> {
        let (count, arrived) = sys::receive(self.socket.as_raw_fd(), buf)?;
        let mut bytes = &buf[..count];
        match &mut self.tls {
            _ if count == 0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            None => inbox.extend_from_slice(bytes),
            Some(tls) => {
                while !bytes.is_empty() && tls.read_tls(&mut bytes)? > 0 {
                    let ready = tls.process_new_packets().map_err(io::Error::other)?.plaintext_bytes_to_read();
                    tls.reader().take(ready as u64).read_to_end(inbox)?;
                }
                self.send(b"")?;
            }
        }
        Ok(arrived)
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
