//! Real object stores for artifacts, each on a loopback address of its own.

use std::{
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
    time::SystemTime,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;
use serde_json::json;
use tempfile::TempDir;

use crate::{Daemon, Host, eventually, http_client, program, programs::npm_program};

const ACCOUNT: &str = "chancery";
const KEY: &str = "a2V5LW9mLXRoaXMtdGVzdA==";
const NAME: &str = "artifacts";
const PORT: u16 = 8333;
const AZURE_VERSION: &str = "2023-11-03";

pub struct Bucket {
    pub server: Daemon,
    store: &'static str,
    endpoint: String,
    home: TempDir,
    _address: TcpListener,
}

impl Bucket {
    /// SeaweedFS, which checks each request's signature.
    pub async fn s3() -> Self {
        let bucket = Self::serve("s3", "", |host, home| {
            let credentials = json!([{"accessKey": ACCOUNT, "secretKey": KEY}]);
            let identity = json!({"name": ACCOUNT, "credentials": credentials, "actions": ["Admin", "Read", "Write"]});
            fs::write(home.join("s3.json"), json!({"identities": [identity]}).to_string()).expect("a writable home");
            let mut weed = Command::new(program("weed", "seaweedfs"));
            weed.args(["server", "-dir=.", "-s3", "-s3.config=s3.json", "-master.volumeSizeLimitMB=64"]);
            weed.args(["-master.telemetry=false", &format!("-s3.port={PORT}")]);
            weed.args(["-ip", "-ip.bind", "-s3.ip.bind"].map(|flag| format!("{flag}={}", host.ip)));
            weed
        });
        let mut curl = tokio::process::Command::new("curl");
        curl.args(["--silent", "--fail", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "--request", "PUT"]);
        curl.args(["--user", &format!("{ACCOUNT}:{KEY}"), &format!("{}/{NAME}", bucket.endpoint)]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        eventually("SeaweedFS", async || (crate::run(&mut curl, b"").await.code == Some(0)).then_some(())).await;
        bucket
    }

    /// Azurite, Microsoft's emulator, which does too.
    pub async fn azure() -> Self {
        let bucket = Self::serve("azure", &format!("/{ACCOUNT}"), |host, _| {
            let mut azurite = Command::new(npm_program("azurite-blob", "azurite@3.37.0"));
            azurite.args(["--blobHost", &host.ip.to_string(), "--blobPort", &PORT.to_string(), "--disableTelemetry"]);
            azurite.env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{KEY}"));
            azurite
        });
        let key = hmac::Key::new(hmac::HMAC_SHA256, &BASE64_STANDARD.decode(KEY).expect("base64"));
        let create = async || {
            let date = httpdate::fmt_http_date(SystemTime::now());
            // Shared Key signs eleven standard headers, which are all empty here.
            let headers = format!("{}x-ms-date:{date}\nx-ms-version:{AZURE_VERSION}", "\n".repeat(11));
            let signed = format!("PUT\n{headers}\n/{ACCOUNT}/{ACCOUNT}/{NAME}\nrestype:container");
            let signature = BASE64_STANDARD.encode(hmac::sign(&key, signed.as_bytes()));
            let request = http_client().put(format!("{}/{NAME}?restype=container", bucket.endpoint));
            let request = request.header("x-ms-date", date).header("x-ms-version", AZURE_VERSION);
            request.header("authorization", format!("SharedKey {ACCOUNT}:{signature}")).send().await.ok()
        };
        assert_eq!(eventually("Azurite", create).await.status(), 201);
        bucket
    }

    fn serve(store: &'static str, path: &str, command: impl FnOnce(&Host, &Path) -> Command) -> Self {
        let ((host, address), home) = (Host::reserve(), TempDir::new().expect("a temporary directory"));
        let mut command = command(&host, home.path());
        command.current_dir(&home).env("HOME", home.path());
        let server = Daemon::new(store, host.place(&command), home.path());
        server.start();
        let bucket =
            Self { server, store, endpoint: format!("http://{}:{PORT}{path}", host.ip), home, _address: address };
        fs::write(bucket.key_file(), format!("{KEY}\n")).expect("a writable home");
        bucket
    }

    pub fn key_file(&self) -> PathBuf {
        self.home.path().join("key")
    }

    /// The configuration that keeps artifacts here.
    pub fn toml(&self) -> String {
        let (store, endpoint, key_file) = (self.store, &self.endpoint, self.key_file());
        format!(
            "[artifacts]\nstore = {store:?}\nbucket = {NAME:?}\nendpoint = {endpoint:?}\naccount = {ACCOUNT:?}\nkey_file = {key_file:?}"
        )
    }
}
