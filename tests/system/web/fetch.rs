//! `web_fetch`.

use std::{convert::Infallible, fs};

use axum::{
    Router,
    body::Body,
    http::StatusCode,
    response::{Html, Redirect},
    routing::{MethodRouter, get},
};
use chancery_tests::{Builder, Installation, eventually, until};
use futures::{StreamExt as _, stream};
use serde_json::{Value, json};

use super::{
    check,
    site::{Site, gzip, pdf},
    submit,
};

const PAGE: &str = "<title>Tea</title><nav>Menu</nav><main><p>Steep for <b>three</b> minutes.</p></main>";
const PAGE_TEXT: &str = "# Tea\n\nSteep for **three** minutes.";

fn serving(header: &'static str, value: &'static str, body: impl Into<Vec<u8>>) -> MethodRouter {
    get(([(header, value)], body.into()))
}

fn allowing(site: &Site) -> Builder {
    Installation::builder().toml(&format!("[web]\nallow = ['{}']\nmax_megabytes = 2", site.address))
}

fn at(site: &Site, path: &str) -> Value {
    json!({"url": site.url(path)})
}

#[tokio::test]
async fn pages_pdfs_and_text_are_read_as_untrusted_text() {
    let report = pdf(r"BT /F 12 Tf 50 700 Td (Caf\351 sales rose) Tj ET");
    let routes = Router::new()
        .route("/page", get(Html(PAGE)))
        .route("/moved", get(Redirect::permanent("page")))
        .route("/json", serving("content-type", "application/json", r#"{"b":  1.50, "a": "<i>"}"#))
        .route("/latin", serving("content-type", "text/csv; charset=ISO-8859-1", *b"caf\xe9;1"))
        .route("/packed", serving("content-encoding", "gzip", gzip(b"unpacked")))
        .route("/report", serving("content-type", "application/octet-stream", report))
        .route("/scan", serving("content-type", "application/pdf", pdf("")))
        .route("/image", serving("content-type", "image/png", *b"\x89PNG\0"))
        .route("/long", get("line\n".repeat(400_000)))
        .route("/gone", get((StatusCode::GONE, Html("<p>Try the archive</p>"))));
    let site = Site::start(routes).await;
    let chancery = allowing(&site).start().await;
    let cases = [
        (at(&site, "/page"), PAGE_TEXT),
        (at(&site, "/moved"), &format!("[Redirected to {}]\n{PAGE_TEXT}", site.url("/page"))),
        (at(&site, "/json"), r#"{"b":  1.50, "a": "<i>"}"#),
        (at(&site, "/latin"), "café;1"),
        (at(&site, "/packed"), "unpacked"),
        (at(&site, "/report"), "[Page 1 of 1]\nCafé sales rose"),
        (at(&site, "/scan"), "it may be a scan"),
        (at(&site, "/image"), "5 bytes of image/png"),
        (at(&site, "/gone"), "410 Gone\nTry the archive"),
    ];
    for result in check(&chancery, "web_fetch", &cases).await {
        assert!(result.contains("<untrusted") && !result.contains("Menu"), "{result}");
    }
    check(&chancery, "web_fetch", &[(at(&site, "/long"), "read_artifact")]).await;
    let request = chancery.model.last_request();
    assert!(!request.tools().contains(&"web_search") && !request.tools().contains(&"http_request"));
}

#[tokio::test]
async fn a_server_that_is_not_listed_is_never_reached() {
    let unlisted = Site::start(Router::new().fallback("Inside")).await;
    let routes = Router::new()
        .route("/page", get("Outside"))
        .route("/inward", get(Redirect::temporary(&unlisted.url("/"))))
        .route("/ftp", get(Redirect::temporary(&format!("ftp://{}/", unlisted.address))))
        .route("/loop", get(Redirect::temporary("/loop")));
    let site = Site::start(routes).await;
    let chancery = allowing(&site).env("http_proxy", &unlisted.url("")).start().await;
    let named = |host: &str, site: &Site| json!({"url": format!("http://{host}:{}/page", site.address.port())});
    let refusal = "is at a loopback address, which is out of reach unless the operator lists it in `web.allow`";
    let cases = [
        (named("localhost", &site), "Outside"),
        (named("127.0.0.1", &unlisted), refusal),
        (named("localhost", &unlisted), refusal),
        (named("0x7f.1", &unlisted), refusal),
        (named("me:pw@127.0.0.1", &site), "must not hold a user name"),
        (at(&site, "/inward"), &format!("a redirect was not followed: {} {refusal}", unlisted.address)),
        (at(&site, "/ftp"), "must start with http:// or https://"),
        (at(&site, "/loop"), "more than 10 times"),
        (json!({"url": "page"}), "must be whole"),
    ];
    check(&chancery, "web_fetch", &cases).await;
    assert!(unlisted.visits().is_empty(), "{:?}", unlisted.visits());
}

#[tokio::test]
async fn https_needs_a_certificate_that_the_host_trusts() {
    let (trusted, certificate) = Site::start_tls(Router::new().fallback("Sealed")).await;
    let (stranger, _) = Site::start_tls(Router::new()).await;
    let allow = format!("[web]\nallow = ['{}', '{}']", trusted.address, stranger.address);
    let mut chancery = Installation::builder().toml(&allow).file("ca.pem", certificate).prepare().await;
    chancery.set_env("SSL_CERT_FILE", &chancery.root().join("ca.pem").to_string_lossy());
    chancery.start().await;
    let cases = [
        (json!({"url": format!("https://{}", trusted.address)}), "Sealed"),
        (json!({"url": format!("https://localhost:{}", trusted.address.port())}), "not valid for name"),
        (json!({"url": format!("https://{}", stranger.address)}), "invalid peer certificate"),
    ];
    check(&chancery, "web_fetch", &cases).await;
}

#[tokio::test]
async fn a_hostile_response_costs_one_call_and_no_more() {
    let endless = async || Body::from_stream(stream::repeat(Ok::<_, Infallible>(vec![b'a'; 1 << 16])));
    let routes = Router::new()
        .route("/large", get("a".repeat(3 << 20)))
        .route("/endless", get(endless))
        .route("/bomb", serving("content-encoding", "gzip", gzip(&[b'a'; 1 << 20]).repeat(100)))
        .route("/torn", serving("content-encoding", "gzip", &gzip(b"unpacked")[..12]))
        .route("/deep", get(Html("<q>".repeat(100_000))))
        .route("/loop", get(pdf("/Loop Do")))
        .route("/junk", get("%PDF-1.4 and no more"))
        .route("/slow", get(Html("<div>".repeat(400_000))))
        .route("/page", get(Html(PAGE)));
    let site = Site::start(routes).await;
    let chancery = allowing(&site).start().await;
    let tools = chancery.process("tools").await;
    let cases = [
        (at(&site, "/large"), "larger than 2 MiB"),
        (at(&site, "/endless"), "larger than 2 MiB"),
        (at(&site, "/bomb"), "larger than 2 MiB"),
        (at(&site, "/torn"), "gzip is damaged"),
        (at(&site, "/deep"), "nested too deeply"),
        (at(&site, "/loop"), "nested too deeply"),
        (at(&site, "/junk"), "not a sound PDF"),
    ];
    check(&chancery, "web_fetch", &cases).await;

    // Parsing this page takes time that grows with the square of its length.
    let slow = submit(&chancery, "web_fetch", [at(&site, "/slow")]).await;
    let is_reader =
        |pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains("read-doc"));
    let reader = eventually("a reader", async || tools.family().into_iter().find(|child| is_reader(child.pid))).await;
    chancery.cancel(&slow).await;
    until("the reader to end", || !reader.is_alive()).await;
    check(&chancery, "web_fetch", &[(at(&site, "/page"), PAGE_TEXT)]).await;
    assert!(tools.is_alive());
}

#[tokio::test]
async fn a_response_that_never_ends_times_out() {
    let stalled = async || Body::from_stream(stream::iter([Ok::<_, Infallible>("a")]).chain(stream::pending()));
    let site = Site::start(Router::new().fallback(stalled)).await;
    let chancery = allowing(&site).toml("[tools]\ntimeout_seconds = 1").start().await;
    check(&chancery, "web_fetch", &[(at(&site, "/"), "timed out after 1s")]).await;
}

#[tokio::test]
async fn the_demo_fetches_a_page() {
    let site = Site::start(Router::new().fallback(Html(PAGE))).await;
    let chancery = allowing(&site).toml("[models.default]\nprovider = 'demo'").start().await;
    let answer = chancery.cli(&["run", &format!("Fetch {}", site.url("/tea"))]).await.ok();
    assert!(answer.contains(PAGE_TEXT), "{answer}");
}
