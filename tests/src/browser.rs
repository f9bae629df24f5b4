//! A headless Chromium, driven through ChromeDriver. Both come from the PATH.

use std::{fs, process::Stdio};

use fantoccini::{Client, ClientBuilder, Locator, elements::Element};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::unistd::Uid;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{Account, Process, Response, eventually, http, within};

const FLAGS: &[&str] = &[
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--window-size=1280,860",
];

/// Dropping it ends its processes.
pub struct Browser {
    pub client: Client,
    site: String,
    /// The address of ChromeDriver's session.
    session: String,
    _driver: Driver,
}

struct Driver {
    child: Child,
    home: TempDir,
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(driver) = self.child.id().and_then(Process::find) {
            driver.kill_family();
        }
    }
}

impl Driver {
    /// Returns its address too.
    async fn start() -> (Self, String) {
        let home = TempDir::with_prefix("chancery-browser-").expect("a temporary directory");
        let log = home.path().join("log");
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("HOME", home.path()).env("TMPDIR", home.path()).stdin(Stdio::null());
        command.stdout(fs::File::create(&log).expect("a log file")).stderr(Stdio::null());
        let driver = Self { child: command.spawn().expect("the browser tests need chromedriver on the PATH"), home };
        let port = eventually("chromedriver to listen", async || {
            let log = fs::read_to_string(&log).ok()?;
            Some(log.split_once("started successfully on port ")?.1.split_once('.')?.0.to_owned())
        });
        (driver, format!("http://127.0.0.1:{}", port.await))
    }
}

impl Account {
    /// A new browser that has signed in by a link, and is on the first page.
    pub async fn browser(&self) -> Browser {
        let (driver, address) = Driver::start().await;
        let chromium = which::which("chromium").expect("the browser tests need chromium on the PATH");
        let profile = format!("--user-data-dir={}", driver.home.path().join("profile").display());
        // Chromium refuses to start its sandbox as root.
        let flags =
            FLAGS.iter().copied().chain([&*profile]).chain(Uid::effective().is_root().then_some("--no-sandbox"));
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(FromIterator::from_iter([
            ("goog:chromeOptions".into(), json!({"binary": chromium, "args": flags.collect::<Vec<_>>()})),
            ("goog:loggingPrefs".into(), json!({"browser": "WARNING"})),
        ]));
        let client = within("Chromium to start", builder.connect(&address)).await.expect("Chromium starts");
        let id = client.session_id().await.ok().flatten().expect("a WebDriver session");
        let (site, session) = (self.endpoint().http.clone(), format!("{address}/session/{id}"));
        let browser = Browser { client, site, session, _driver: driver };
        browser.client.goto(&self.sign_in_link().await).await.expect("the link opens");
        browser.click("main form button").await;
        browser.find(".signed-in").await;
        browser
    }
}

impl Browser {
    /// `path` starts with a slash.
    pub async fn open(&self, path: &str) {
        self.client.goto(&format!("{}{path}", self.site)).await.expect("the page opens");
    }

    pub async fn reload(&self) {
        self.client.refresh().await.expect("the page opens");
    }

    /// Waits for an element.
    pub async fn find(&self, css: &str) -> Element {
        eventually(css, async || self.client.find(Locator::Css(css)).await.ok()).await
    }

    /// Waits until the element is there and can be clicked.
    pub async fn click(&self, css: &str) {
        eventually(&format!("a click on {css}"), async || self.find(css).await.click().await.ok()).await;
    }

    /// Presses keys in a field, or gives a file's path to a picker.
    pub async fn type_in(&self, css: &str, keys: &str) {
        self.find(css).await.send_keys(keys).await.expect("the field takes keys");
    }

    /// The value of a JavaScript expression.
    pub async fn evaluate(&self, expression: &str) -> Value {
        let value = self.client.execute(&format!("return {expression}"), Vec::new()).await;
        value.unwrap_or_else(|error| panic!("{error} in {expression}"))
    }

    /// Waits until a JavaScript expression is true, on this page or the next.
    pub async fn until(&self, expression: &str) {
        let script = format!("return Boolean({expression})");
        let probe = async || self.client.execute(&script, Vec::new()).await.ok().filter(|value| *value == true);
        eventually(expression, probe).await;
    }

    /// The text of each element that matches, with its white space collapsed.
    pub async fn texts(&self, css: &str) -> Vec<String> {
        let each = r"element => element.textContent.replace(/\s+/g, ' ').trim()";
        let texts = self.evaluate(&format!("[...document.querySelectorAll({css:?})].map({each})")).await;
        serde_json::from_value(texts).expect("a list of texts")
    }

    /// Waits until an element that matches holds `text`.
    pub async fn shows(&self, css: &str, text: &str) {
        self.until(&format!("[...document.querySelectorAll({css:?})].some(e => e.textContent.includes({text:?}))"))
            .await;
    }

    pub async fn resize(&self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics).await;
    }

    /// Sends a command of the DevTools protocol.
    pub async fn devtools(&self, command: &str, parameters: Value) {
        self.extension("goog/cdp/execute", json!({"cmd": command, "params": parameters})).await;
    }

    /// The console's errors and warnings since the last call, the content policy's among them.
    pub async fn complaints(&self) -> Vec<String> {
        let entries = self.extension("se/log", json!({"type": "browser"})).await;
        entries.as_array().expect("a list of entries").iter().map(|entry| entry["message"].to_string()).collect()
    }

    async fn extension(&self, path: &str, body: Value) -> Value {
        Response::of(http::client().post(format!("{}/{path}", self.session)).json(&body)).await.ok()["value"].take()
    }
}
