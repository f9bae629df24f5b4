//! An installation's own certificate authority. Keys are made once; a server's certificate is issued anew each time.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, ensure};
use bus::server_config::Tls;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use super::Host;
use crate::json_file::write_text;

const DAY: Duration = Duration::from_secs(24 * 3600);
const AUTHORITY_DAYS: u32 = 20 * 365;
const SERVER_DAYS: u32 = 10 * 365;

/// The files that are generated for the server `name`, under the installation's folder `root`.
pub(crate) fn generated(root: &Path, name: &str) -> Tls {
    let file = |name: &str| root.join("tls").join(name);
    Tls { ca_file: file("ca.pem"), cert_file: file(&format!("{name}.pem")), key_file: file(&format!("{name}.key")) }
}

pub(crate) struct Authority {
    root: PathBuf,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub(crate) fn load_or_create(root: &Path) -> anyhow::Result<Self> {
        let Tls { cert_file, key_file, .. } = generated(root, "ca");
        let exists = cert_file.try_exists()?;
        ensure!(
            !exists || key_file.try_exists()?,
            "{} is missing: restore it, or remove {} to start a new authority, which every client must then be given",
            key_file.display(),
            cert_file.display()
        );
        let key = load_or_create_key(&key_file)?;
        let mut params = params("Chancery authority", &[], AUTHORITY_DAYS)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        if !exists {
            write_text(&cert_file, &params.self_signed(&key)?.pem())?;
        }
        Ok(Self { root: root.into(), issuer: Issuer::new(params, key) })
    }

    pub(crate) fn issue(&self, name: &str, hosts: &[&Host]) -> anyhow::Result<Tls> {
        let files = generated(&self.root, name);
        let key = load_or_create_key(&files.key_file)?;
        let mut params = params(name, hosts, SERVER_DAYS)?;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        // A node shows the same certificate when it dials another.
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        write_text(&files.cert_file, &params.signed_by(&key, &self.issuer)?.pem())?;
        Ok(files)
    }
}

fn params(name: &str, hosts: &[&Host], days: u32) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    // Another host's clock may be behind this one.
    params.not_before = (SystemTime::now() - DAY).into();
    params.not_after = (SystemTime::now() + DAY * days).into();
    Ok(params)
}

fn load_or_create_key(file: &Path) -> anyhow::Result<KeyPair> {
    if !file.try_exists()? {
        write_text(file, &KeyPair::generate()?.serialize_pem())?;
    }
    let read = || anyhow::Ok(KeyPair::from_pem(&fs::read_to_string(file)?)?);
    read().with_context(|| format!("cannot read {}", file.display()))
}
