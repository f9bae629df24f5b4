//! The certificates of the bus and the database: the operator's own, or an authority that is generated once.

mod authority;
mod host;

use std::{
    path::{self, Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, ensure};
pub(crate) use authority::{Authority, generated};
use bus::server_config::Tls;
pub(crate) use host::Host;
use rustls::{
    ClientConfig, RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier as _},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, UnixTime, pem::PemObject as _},
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize)]
pub(crate) struct OwnCertificates {
    /// The certificate of your own authority, in place of a generated one
    #[arg(long, value_name = "FILE", value_parser = absolute, requires_all = ["tls_cert", "tls_key"])]
    tls_ca: Option<PathBuf>,
    /// nats-server's certificate, followed by any intermediate ones
    #[arg(long, value_name = "FILE", value_parser = absolute, requires = "tls_ca")]
    tls_cert: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, value_name = "FILE", value_parser = absolute, requires = "tls_ca")]
    tls_key: Option<PathBuf>,
}

impl OwnCertificates {
    pub(crate) fn files(&self) -> Option<Tls> {
        let Self { tls_ca, tls_cert, tls_key } = self.clone();
        Some(Tls { ca_file: tls_ca?, cert_file: tls_cert?, key_file: tls_key? })
    }
}

/// For a path that is written into a file, which a process with another working directory will read.
pub(crate) fn absolute(path: &str) -> std::io::Result<PathBuf> {
    path::absolute(path)
}

/// Trusts that authority alone.
pub(crate) fn client_config(ca_file: &Path) -> anyhow::Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider()?).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots(ca_file)?).with_no_client_auth())
}

fn provider() -> anyhow::Result<Arc<CryptoProvider>> {
    CryptoProvider::get_default().cloned().context("no TLS provider is installed")
}

fn roots(ca_file: &Path) -> anyhow::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(ca_file)?);
    Ok(Arc::new(roots))
}

/// Judges the certificate as a client will, so that a wrong one is one clear error instead of a server that is
/// never ready.
pub(crate) fn check(tls: &Tls, host: &Host) -> anyhow::Result<()> {
    let verify = || {
        let chain = certificates(&tls.cert_file)?;
        let verifier = WebPkiServerVerifier::builder_with_provider(roots(&tls.ca_file)?, provider()?).build()?;
        anyhow::Ok(verifier.verify_server_cert(&chain[0], &chain[1..], host.server_name(), &[], UnixTime::now())?)
    };
    verify().map(drop).with_context(|| format!("{} cannot serve as the certificate of {host}", tls.cert_file.display()))
}

/// Never empty.
fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(!found.is_empty(), "{} holds no certificate in PEM form", file.display());
    Ok(found)
}
