//! The gateway's own HTTPS, with a certificate that can be renewed while it runs.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, anyhow, bail};
use kit::config::{Config, Http};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use schemas::Digest;
use tokio::{net::TcpStream, sync::Mutex, time::Instant};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

/// A handshake looks at the files if none has for this long.
const REREAD: Duration = Duration::from_secs(1);
/// The first byte of a TLS connection, which starts no HTTP request.
const HANDSHAKE: u8 = 22;

/// Fails as the gateway would, before anything has started.
pub fn check_tls(config: &Config) -> anyhow::Result<()> {
    Certificate::load(&config.http).map(drop)
}

pub(crate) struct Certificate {
    files: Files,
    served: Mutex<Served>,
}

struct Served {
    acceptor: TlsAcceptor,
    /// What the files held when last read, or why they could not be used.
    seen: Result<Digest, String>,
    read_at: Instant,
}

pub(crate) enum Opening {
    Encrypted(Box<TlsStream<TcpStream>>),
    Plain(TcpStream),
}

impl Certificate {
    pub(crate) fn load(http: &Http) -> anyhow::Result<Option<Self>> {
        let files = match (http.certificate_file.clone(), http.key_file.clone()) {
            (Some(chain), Some(key)) => Files { chain, key },
            (None, None) => return Ok(None),
            _ => bail!("HTTPS needs both `http.certificate_file` and `http.key_file`"),
        };
        let (acceptor, digest) = files.read()?;
        Ok(Some(Self { files, served: Mutex::new(Served { acceptor, seen: Ok(digest), read_at: Instant::now() }) }))
    }

    /// Completes the handshake, if the client begins one.
    pub(crate) async fn open(&self, stream: TcpStream) -> io::Result<Opening> {
        let mut first = [0];
        stream.peek(&mut first).await?;
        if first != [HANDSHAKE] {
            return Ok(Opening::Plain(stream));
        }
        Ok(Opening::Encrypted(Box::new(self.acceptor().await?.accept(stream).await?)))
    }

    /// The last good pair stays in use while a renewal is half written, or has gone wrong.
    async fn acceptor(&self) -> io::Result<TlsAcceptor> {
        let mut served = self.served.lock().await;
        if served.read_at.elapsed() >= REREAD {
            let files = self.files.clone();
            let read = tokio::task::spawn_blocking(move || files.read()).await?;
            let seen = read.as_ref().map(|(_, digest)| *digest).map_err(|error| format!("{error:#}"));
            match read {
                _ if seen == served.seen => {}
                Ok((acceptor, _)) => {
                    tracing::info!("serving a renewed certificate");
                    served.acceptor = acceptor;
                }
                Err(error) => tracing::warn!("the earlier certificate stays in use: {error:#}"),
            }
            (served.seen, served.read_at) = (seen, Instant::now());
        }
        Ok(served.acceptor.clone())
    }
}

#[derive(Clone)]
struct Files {
    chain: PathBuf,
    key: PathBuf,
}

impl Files {
    /// With the digest of the chain.
    fn read(&self) -> anyhow::Result<(TlsAcceptor, Digest)> {
        let (chain_name, key_name, pem) = (self.chain.display(), self.key.display(), read_pem(&self.chain)?);
        let chain = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.with_context(|| format!("{chain_name} holds no certificate in PEM form"))?;
        // The parser's own errors can quote the key.
        let key = PrivateKeyDer::from_pem_slice(&read_pem(&self.key)?).ok();
        let key = key.with_context(|| format!("{key_name} holds no private key in PEM form, without a passphrase"))?;
        let provider = CryptoProvider::get_default().context("no TLS provider is installed")?.clone();
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = builder.with_no_client_auth().with_single_cert(chain, key);
        let mut config = config.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                anyhow!("{key_name} is not the key of the first certificate in {chain_name}")
            }
            error => anyhow!("cannot serve HTTPS with {chain_name} and {key_name}: {error}"),
        })?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok((Arc::new(config).into(), Digest::of(pem)))
    }
}

fn read_pem(file: &Path) -> anyhow::Result<Vec<u8>> {
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}
