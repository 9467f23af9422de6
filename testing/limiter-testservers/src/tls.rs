use crate::{Certificates, Program, Server};

/// A server that also listens with TLS, where it asks clients for a certificate.
#[derive(Debug)]
pub struct TlsServer {
    /// The PEM text of the new authority that signed `certificate`.
    pub authority: String,
    /// The PEM text of a certificate for 127.0.0.1, which serves the server and its clients.
    pub certificate: String,
    /// The PEM text of that certificate's key.
    pub key: String,
    server: Server,
}

impl TlsServer {
    /// Makes the certificates and starts the server.
    pub fn start(program: &Program) -> Self {
        let certificates = Certificates::issue("127.0.0.1");
        let server = Server::start_member(program, "", Some(&certificates));
        let Certificates { authority, certificate, key } = certificates;
        Self { authority, certificate, key, server }
    }

    /// Its `rediss://` URL.
    pub fn url(&self) -> String {
        format!("rediss://127.0.0.1:{}", self.server.announced_port())
    }
}
