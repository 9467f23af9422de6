use std::fs;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// A new authority and one certificate, which serves both the servers and their clients.
#[derive(Clone, Debug)]
pub struct Certificates {
    /// The PEM text of the authority that signed `certificate`.
    pub authority: String,
    /// The PEM text of the certificate.
    pub certificate: String,
    /// The PEM text of that certificate's key.
    pub key: String,
}

impl Certificates {
    /// The certificate is valid for `host` alone, a DNS name or an IP address.
    pub(crate) fn issue(host: &str) -> Self {
        Self::try_issue(host).expect("the parameters are valid")
    }

    fn try_issue(host: &str) -> Result<Self, rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new([host.into()])?.signed_by(&key, &authority)?;
        Ok(Self {
            authority: authority.pem(),
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Writes them to `directory`, and returns the lines of configuration that name the files.
    pub(crate) fn write(&self, directory: &Path) -> String {
        let files = [("ca-cert", &self.authority), ("cert", &self.certificate), ("key", &self.key)];
        let lines = files.map(|(setting, pem)| {
            let path = directory.join(setting);
            fs::write(&path, pem).expect("a writable directory");
            format!("tls-{setting}-file {path:?}\n")
        });
        lines.concat()
    }
}
