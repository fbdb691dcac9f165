//! A throwaway certificate authority, so that a test can use real TLS with verification on.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tempfile::NamedTempFile;

const HOUR: Duration = Duration::from_secs(3600);

/// A P-256 certificate authority whose key lives only in memory.
///
/// It, and what it issues, is valid from an hour ago to an hour from now.
///
/// ```
/// use redial_conformance::ca::Ca;
///
/// let ca = Ca::new()?;
/// let server = ca.server(["127.0.0.1", "api.example"])?;
/// // Give `server` to the server under test, and make `ca.pem()` the client's only root.
/// assert!(server.cert_pem().starts_with("-----BEGIN CERTIFICATE-----"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct Ca {
    issuer: Arc<CertifiedIssuer<'static, KeyPair>>,
    pem: String,
}

impl Ca {
    /// Makes a new authority, which nobody trusts yet.
    pub fn new() -> io::Result<Self> {
        let key = new_key()?;
        // With a name of its own, another authority's certificate fails as "unknown issuer", as it would in life.
        let tag: String =
            key.public_key_raw().iter().skip(1).take(6).map(|byte| format!("{byte:02x}")).collect();
        let mut params = params(&format!("redial test CA {tag}"), Vec::new(), SystemTime::now())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, key).map_err(io::Error::other)?;
        Ok(Self { pem: issuer.pem(), issuer: Arc::new(issuer) })
    }

    /// The root certificate, in PEM.
    pub fn pem(&self) -> &str {
        &self.pem
    }

    /// Writes the root certificate to a temporary file.
    pub fn pem_file(&self) -> io::Result<PemFile> {
        PemFile::new(&self.pem)
    }

    /// Issues a server certificate for these DNS names and IP addresses.
    pub fn server<S: Into<String>>(
        &self,
        hosts: impl IntoIterator<Item = S>,
    ) -> io::Result<Certificate> {
        self.issue_server(hosts, SystemTime::now())
    }

    /// Issues a server certificate that expired a day ago.
    pub fn expired_server<S: Into<String>>(
        &self,
        hosts: impl IntoIterator<Item = S>,
    ) -> io::Result<Certificate> {
        self.issue_server(hosts, SystemTime::now() - 25 * HOUR)
    }

    /// Issues a server certificate that is good only for `wrong-host.invalid`.
    pub fn wrong_host_server(&self) -> io::Result<Certificate> {
        self.server(["wrong-host.invalid"])
    }

    /// Issues a client certificate with this common name.
    pub fn client(&self, name: &str) -> io::Result<Certificate> {
        self.issue(
            params(name, Vec::new(), SystemTime::now())?,
            ExtendedKeyUsagePurpose::ClientAuth,
        )
    }

    pub(crate) fn der(&self) -> CertificateDer<'static> {
        self.issuer.der().clone()
    }

    fn issue_server<S: Into<String>>(
        &self,
        hosts: impl IntoIterator<Item = S>,
        around: SystemTime,
    ) -> io::Result<Certificate> {
        let hosts = hosts.into_iter().map(Into::into).collect();
        self.issue(
            params("redial test server", hosts, around)?,
            ExtendedKeyUsagePurpose::ServerAuth,
        )
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> io::Result<Certificate> {
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let cert = params.signed_by(&key, &self.issuer).map_err(io::Error::other)?;
        Ok(Certificate {
            cert_pem: cert.pem(),
            key_pem: key.serialize_pem(),
            cert: cert.der().clone(),
            key: key.serialize_der(),
        })
    }
}

/// P-256, because rcgen's default curve is several times slower in an unoptimised build.
fn new_key() -> io::Result<KeyPair> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(io::Error::other)
}

impl fmt::Debug for Ca {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ca").finish_non_exhaustive()
    }
}

/// Parameters that are valid for an hour on either side of `around`.
fn params(name: &str, hosts: Vec<String>, around: SystemTime) -> io::Result<CertificateParams> {
    let around = rcgen::date_time_ymd(1970, 1, 1)
        + around.duration_since(UNIX_EPOCH).map_err(io::Error::other)?;
    let mut params = CertificateParams::new(hosts).map_err(io::Error::other)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = around - HOUR;
    params.not_after = around + HOUR;
    Ok(params)
}

/// A certificate that a [`Ca`] issued, with its private key.
#[derive(Clone)]
pub struct Certificate {
    cert_pem: String,
    key_pem: String,
    cert: CertificateDer<'static>,
    key: Vec<u8>,
}

impl Certificate {
    /// The certificate, in PEM.
    pub fn cert_pem(&self) -> &str {
        &self.cert_pem
    }

    /// The private key, in PKCS #8 PEM.
    pub fn key_pem(&self) -> &str {
        &self.key_pem
    }

    /// The certificate and then its key, in one PEM text.
    pub fn pem(&self) -> String {
        format!("{}{}", self.cert_pem, self.key_pem)
    }

    /// Writes [`pem`](Self::pem) to a temporary file.
    pub fn pem_file(&self) -> io::Result<PemFile> {
        PemFile::new(&self.pem())
    }

    pub(crate) fn der(&self) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
        (vec![self.cert.clone()], PrivateKeyDer::Pkcs8(self.key.clone().into()))
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Certificate").finish_non_exhaustive()
    }
}

/// A PEM file that only its owner can read, deleted on drop.
#[derive(Debug)]
pub struct PemFile(NamedTempFile);

impl PemFile {
    fn new(pem: &str) -> io::Result<Self> {
        let mut file = tempfile::Builder::new().prefix("redial-").suffix(".pem").tempfile()?;
        file.write_all(pem.as_bytes())?;
        Ok(Self(file))
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        self.0.path()
    }
}
