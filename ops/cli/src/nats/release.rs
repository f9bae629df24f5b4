//! nats-server from its makers' release, checked against the checksums that they publish with it.

use std::{
    env::consts::{ARCH, OS},
    fs::File,
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context as _, bail, ensure};
use schemas::Digest;

use super::locate::PROGRAM;

pub(super) const RELEASES: &str = "https://github.com/nats-io/nats-server/releases/download";
const VERSION: &str = "v2.15.1";
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) async fn download(releases: &str, scratch: &Path) -> anyhow::Result<PathBuf> {
    let http = reqwest::Client::builder().connect_timeout(PATIENCE).read_timeout(PATIENCE).build()?;
    let get = async |file: &str| {
        http.get(format!("{releases}/{VERSION}/{file}")).send().await?.error_for_status()?.bytes().await
    };
    let name = archive_name();
    let (sums, archive) = (get("SHA256SUMS").await?, get(&name).await?);
    let sums = String::from_utf8_lossy(&sums);
    let expected = sums.lines().find_map(|line| line.strip_suffix(&name)).map(|sum| sum.trim_end_matches([' ', '*']));
    let expected = expected.with_context(|| format!("{name} has no published checksum"))?;
    ensure!(Digest::of(&archive).to_string() == expected, "{name} does not match its published checksum");
    let path = scratch.join(PROGRAM);
    unpack(&archive, &path).with_context(|| format!("cannot unpack {name}"))?;
    Ok(path)
}

/// Releases use Go's names for platforms.
fn archive_name() -> String {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    format!("{PROGRAM}-{VERSION}-{os}-{arch}.tar.gz")
}

fn unpack(archive: &[u8], to: &Path) -> anyhow::Result<()> {
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with(PROGRAM) {
            io::copy(&mut entry, &mut File::options().write(true).create_new(true).mode(0o755).open(to)?)?;
            return Ok(());
        }
    }
    bail!("it holds no server")
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
    };

    use super::*;

    fn archive() -> Vec<u8> {
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (path, content) in [("release/README.md", "about"), ("release/nats-server", "the server")] {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            tar.append_data(&mut header, path, content.as_bytes()).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    /// Downloads from a loopback stand-in for the release page.
    async fn download_with(sums: String) -> (anyhow::Result<PathBuf>, tempfile::TempDir) {
        crate::install_tls();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let releases = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            loop {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let mut request = String::new();
                while socket.read_line(&mut request).await.unwrap() > 2 {}
                let body = if request.contains("/SHA256SUMS ") { sums.clone().into_bytes() } else { archive() };
                let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
                socket.write_all(&[head.into_bytes(), body].concat()).await.unwrap();
            }
        });
        let scratch = tempfile::tempdir().unwrap();
        (download(&releases, scratch.path()).await, scratch)
    }

    #[tokio::test]
    async fn a_release_that_matches_its_checksum_is_unpacked() {
        let sums = format!("{}  other.zip\n{}  {}\n", Digest::of("other"), Digest::of(archive()), archive_name());
        let (server, _scratch) = download_with(sums).await;
        assert_eq!(std::fs::read_to_string(server.unwrap()).unwrap(), "the server");
    }

    #[tokio::test]
    async fn a_release_with_a_wrong_or_missing_checksum_leaves_nothing() {
        let wrong = format!("{}  {}\n", Digest::of("other"), archive_name());
        for (sums, complaint) in [(wrong, "does not match"), (String::new(), "no published checksum")] {
            let (server, scratch) = download_with(sums).await;
            assert!(server.unwrap_err().to_string().contains(complaint));
            assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
        }
    }
}
