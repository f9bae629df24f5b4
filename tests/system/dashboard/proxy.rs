//! The dashboard from elsewhere: through nginx, and over the gateway's own HTTPS.

use std::{
    fs,
    net::{IpAddr, TcpStream},
    process::Command,
};

use chancery_tests::{Daemon, Events, Gate, Host, Installation, Reply, Response, eventually, program, project, until};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::{Certificate, Client, Method, Url, redirect::Policy};
use schemas::task::Task;
use serde_json::json;

/// Writes a new private authority, and the certificate and key that it issues for `ip`. The client trusts it alone.
fn certify(chancery: &Installation, ip: IpAddr) -> Client {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([ip.to_string()]).unwrap().signed_by(&key, &authority).unwrap();
    for (name, pem) in
        [("ca.pem", authority.pem()), ("fullchain.pem", leaf.pem()), ("privkey.pem", key.serialize_pem())]
    {
        // As an editor on Windows saves it, for the one that no other program reads.
        let pem = if name == "ca.pem" { format!("\u{feff}{}", pem.replace('\n', "\r\n")) } else { pem };
        fs::write(chancery.home().join(name), pem).unwrap();
    }
    let client = Client::builder().no_proxy().pool_max_idle_per_host(0).redirect(Policy::none());
    client.tls_certs_only([Certificate::from_der(authority.der()).unwrap()]).build().unwrap()
}

/// A model that stops in mid-answer, so that only a stream that is not buffered can go on.
async fn halting(gate: &Gate, toml: &str) -> Installation {
    let reply = Reply::stream().text("Early").hold(gate).text(" and late").finish("stop");
    Installation::builder().script(move |_| reply.clone()).toml(toml).prepare().await
}

/// Signs in with a link that the command line got from `site`, and follows an answer. Returns `Set-Cookie`.
async fn sign_in_and_stream(chancery: &Installation, browser: &Client, site: &str, gate: &Gate) -> String {
    let remote = ["--url", site, "--token", &chancery.endpoint().token, "--ca-file", "ca.pem", "dashboard"];
    let link = chancery.cli(&remote).await.ok();
    let (action, form) = link.trim_end().split_once('?').unwrap();
    assert_eq!(action, format!("{site}sign-in"));
    let (url, offer) = (Url::parse(site).unwrap(), Response::of(browser.get(link.trim_end())).await.text);
    assert!(offer.contains(&format!("<base href=\"{}\">", url.path())) && offer.contains("<form"), "{offer}");
    assert_eq!(Response::of(browser.get(format!("{site}assets/style.css"))).await.status, 200);

    let origin = url.origin().ascii_serialization();
    let press =
        browser.post(action).header("origin", &origin).header("content-type", "application/x-www-form-urlencoded");
    let signed_in = Response::of(press.body(form.to_owned())).await;
    assert_eq!(url.join(signed_in.header("location").expect(&signed_in.text)).unwrap(), url);
    let request = |method, path: &str| {
        browser.request(method, format!("{site}{path}")).header("origin", &origin).header("cookie", signed_in.cookie())
    };
    assert_eq!(Response::of(request(Method::GET, "frame")).await.status, 200);

    let task: Task = Response::of(request(Method::POST, "v1/tasks").json(&json!({"prompt": "Go"}))).await.parse();
    let mut events = Events::open(request(Method::GET, &format!("v1/sessions/{}/events", task.session_id))).await;
    gate.reached().await;
    events.through(|event| event.data.to_string().contains("Go")).await;
    gate.release();
    let rest = events.through(|event| event.name == "task_ended").await;
    assert!(rest.iter().any(|event| event.data.to_string().contains("Early and late")), "{rest:#?}");
    signed_in.header("set-cookie").unwrap().into()
}

/// Runs the manual's configuration, with this test's addresses and files in it.
async fn nginx(chancery: &Installation, address: &str) -> Daemon {
    let manual = fs::read_to_string(project().join("docs/https.md")).unwrap();
    let sample = manual.split("```nginx").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let home = chancery.home().to_str().unwrap();
    let server = (sample.replace("listen 443", &format!("listen {address}")))
        .replace("/etc/chancery", home)
        .replace("http://127.0.0.1:7700", &chancery.endpoint().http);
    let scratch =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {home}/{kind};"));
    let (file, scratch) = (chancery.home().join("nginx.conf"), scratch.concat());
    let alone = format!("daemon off; master_process off; user root; pid {home}/nginx.pid; events {{}}");
    fs::write(&file, format!("{alone} http {{ access_log {home}/access.log; {scratch} {server} }}")).unwrap();
    let mut command = Command::new(program("nginx", "nginx"));
    command.args(["-e", "stderr", "-c"]).arg(file);
    let nginx = Daemon::new("nginx", command, chancery.home());
    nginx.start();
    let listens = || {
        assert!(nginx.exit().is_none(), "nginx ended");
        TcpStream::connect(address).is_ok()
    };
    until("nginx to listen", listens).await;
    nginx
}

#[tokio::test]
async fn a_browser_signs_in_and_streams_through_nginx_under_a_prefix() {
    let (gate, (host, _reservation)) = (Gate::new(), Host::reserve());
    let (address, site) = (format!("{}:8443", host.ip), format!("https://{}:8443/agents/", host.ip));
    let mut chancery = halting(&gate, &format!("[http]\npublic_url = '{site}'\ntrusted_proxies = ['127.0.0.1']")).await;
    let browser = certify(&chancery, host.ip);
    chancery.start().await;
    let _nginx = nginx(&chancery, &address).await;

    let set = sign_in_and_stream(&chancery, &browser, &site, &gate).await;
    assert!(set.starts_with("__Secure-") && set.contains("; Secure; Path=/agents/;"), "{set}");
    let access_log = fs::read_to_string(chancery.home().join("access.log")).unwrap();
    assert!(access_log.contains("/agents/frame") && !access_log.contains("code="), "{access_log}");
    assert!(chancery.cli(&["dashboard"]).await.ok().starts_with(&site));
    let bare = Response::of(browser.get(site.trim_end_matches('/'))).await;
    assert_eq!(bare.header("location"), Some(site.as_str()));
    assert!(chancery.get("/agents/v1/tasks").await.problem(404, "not_found").contains("the proxy must replace"));
}

#[tokio::test]
async fn forwarded_headers_are_believed_from_a_trusted_proxy_alone() {
    let chancery = Installation::builder().toml("[http]\ntrusted_proxies = ['127.0.0.2']").start().await;
    for (sender, start) in [([127, 0, 0, 2], "https://example.org/"), ([127, 0, 0, 3], "http://127.0.0.1:")] {
        let client =
            Client::builder().no_proxy().tls_certs_only([]).local_address(IpAddr::from(sender)).build().unwrap();
        let request = chancery.request(Method::POST, "/v1/sign-in-links");
        let request = request.header("x-forwarded-proto", "https").header("x-forwarded-host", "example.org");
        let link = Response::of(reqwest::RequestBuilder::from_parts(client, request.build().unwrap())).await.ok();
        assert!(link["url"].as_str().unwrap().starts_with(start), "{link}");
    }
}

const OWN_HTTPS: &str = "[http]\ncertificate_file = 'fullchain.pem'\nkey_file = 'privkey.pem'";

#[tokio::test]
async fn the_gateway_serves_https_and_takes_a_renewed_certificate_without_a_restart() {
    let (gate, loopback) = (Gate::new(), IpAddr::from([127, 0, 0, 1]));
    let mut chancery = halting(&gate, OWN_HTTPS).await;
    let browser = certify(&chancery, loopback);
    chancery.start().await;
    let plain = &chancery.endpoint().http;
    let site = plain.replace("http:", "https:") + "/";

    let set = sign_in_and_stream(&chancery, &browser, &site, &gate).await;
    assert!(set.starts_with("__Host-") && set.contains("; Secure; Path=/;"), "{set}");
    assert!(chancery.cli(&["run", "Again"]).await.ok().contains("Early and late"));
    let untrusting = chancery.cli(&["--url", &site, "--token", "any", "tools"]).await;
    assert!(untrusting.stderr.contains("--ca-file"), "{}", untrusting.stderr);
    let elsewhere = Client::builder().no_proxy().tls_certs_only([]).local_address(IpAddr::from([127, 0, 0, 2]));
    let in_the_clear = Response::of(elsewhere.build().unwrap().get(format!("{plain}/healthz"))).await;
    assert!(in_the_clear.problem(400, "invalid_request").contains("https://"));

    fs::write(chancery.home().join("privkey.pem"), KeyPair::generate().unwrap().serialize_pem()).unwrap();
    let is_noticed = async || {
        Response::of(browser.get(format!("{site}healthz"))).await.ok();
        chancery.log().contains("the earlier certificate stays in use").then_some(())
    };
    eventually("a warning about the half-renewed pair", is_noticed).await;
    let renewed = certify(&chancery, loopback);
    eventually("the new certificate", async || renewed.get(format!("{site}healthz")).send().await.ok()).await;
}

#[tokio::test]
async fn up_names_what_is_wrong_with_a_certificate() {
    let chancery = Installation::builder().prepare().await;
    certify(&chancery, IpAddr::from([127, 0, 0, 1]));
    fs::write(chancery.home().join("other.pem"), KeyPair::generate().unwrap().serialize_pem()).unwrap();
    for (right, wrong, cause) in [
        ("key_file = 'privkey.pem'", "", "needs both"),
        ("privkey.pem", "absent.pem", "absent.pem: No such file"),
        ("privkey.pem", "other.pem", "other.pem is not the key of"),
        ("privkey.pem", "ca.pem", "ca.pem holds no private key"),
        ("fullchain.pem", "other.pem", "other.pem holds no certificate"),
    ] {
        chancery.configure(&OWN_HTTPS.replace(right, wrong));
        let up = chancery.cli(&["up", "--config", "chancery.toml", "--listen", "127.0.0.1:0"]).await;
        assert!(up.code == Some(1) && up.stderr.contains(cause), "{cause}: {}", up.stderr);
    }
}
