use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::port::Port;
use crate::{Program, Server};

/// A server that also listens with TLS, where it asks clients for a certificate.
#[derive(Debug)]
pub struct TlsServer {
    /// The PEM text of the new authority that signed `certificate`.
    pub authority: String,
    /// The PEM text of a certificate for 127.0.0.1, which serves the server and its clients.
    pub certificate: String,
    /// The PEM text of that certificate's key.
    pub key: String,
    port: Port,
    _server: Server,
    _files: TempDir,
}

impl TlsServer {
    /// Makes the certificates and starts the server.
    pub fn start(program: &Program) -> Self {
        let [authority, certificate, key] = issue().expect("the parameters are valid");
        let (files, port) = (TempDir::new().expect("a temporary directory"), Port::free());
        let mut config = format!("tls-port {}\n", port.number);
        for (setting, pem) in [("ca-cert", &authority), ("cert", &certificate), ("key", &key)] {
            let path = files.path().join(setting);
            fs::write(&path, pem).expect("a writable directory");
            config += &format!("tls-{setting}-file {path:?}\n");
        }
        let server = Server::start_with(program, &config);
        // It answers only once it listens on every port.
        server.run::<()>("PING");
        Self { authority, certificate, key, port, _server: server, _files: files }
    }

    /// Its `rediss://` URL.
    pub fn url(&self) -> String {
        format!("rediss://127.0.0.1:{}", self.port.number)
    }
}

fn issue() -> Result<[String; 3], rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new(["127.0.0.1".into()])?.signed_by(&key, &authority)?;
    Ok([authority.pem(), certificate.pem(), key.serialize_pem()])
}
