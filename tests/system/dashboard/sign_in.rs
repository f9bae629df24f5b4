//! Links, cookies, and what ends them.

use chancery_tests::{Daemon, Events, Gate, Host, Installation, Response, eventually, http_client, say, until};
use reqwest::{Method, RequestBuilder};
use serde_json::json;

async fn cookie(chancery: &Installation) -> String {
    chancery.spend(&chancery.sign_in_link().await).await.cookie()
}

fn with(chancery: &Installation, cookie: &str, method: Method, path: &str) -> RequestBuilder {
    chancery.anonymous(method, path).header("cookie", cookie)
}

async fn status_with(chancery: &Installation, cookie: &str) -> u16 {
    Response::of(with(chancery, cookie, Method::GET, "/v1/tasks")).await.status
}

fn code(link: &str) -> &str {
    link.split_once("code=").expect("a link has a code").1
}

#[tokio::test]
async fn a_link_signs_in_once_whoever_previews_it_and_both_outlast_a_restart() {
    let mut chancery = Installation::builder().start().await;
    let link = chancery.cli(&["dashboard"]).await.ok().trim_end().to_owned();
    assert!(link.starts_with(&format!("{}/sign-in?", chancery.endpoint().http)), "{link}");
    for _ in 0..2 {
        let preview = Response::of(http_client().get(&link)).await;
        assert_eq!((preview.status, preview.header("set-cookie")), (200, None));
        assert!(preview.text.contains(code(&link)));
    }
    let signed_in = chancery.spend(&link).await;
    assert_eq!((signed_in.status, signed_in.header("location")), (303, Some("/")));
    let set = signed_in.header("set-cookie").unwrap();
    assert!(set.contains("; HttpOnly; SameSite=Lax; Path=/;") && !set.contains("Secure"), "{set}");
    let again = chancery.spend(&link).await;
    assert!(again.status == 401 && again.text.contains("has been used") && again.header("set-cookie").is_none());

    let (cookie, unspent) = (signed_in.cookie(), chancery.sign_in_link().await);
    let secret = cookie.split_once('=').unwrap().1;
    for no_key in [secret, code(&unspent)] {
        Response::of(chancery.anonymous(Method::GET, "/v1/tasks").bearer_auth(no_key))
            .await
            .problem(401, "unauthorized");
    }
    let is_link = |word: &&str| word.contains("/sign-in?code=");
    let printed =
        eventually("a link", async || chancery.log().split_whitespace().find(is_link).map(String::from)).await;
    let log = chancery.log();
    assert!(!log.contains(code(&link)) && !log.contains(secret), "{log}");

    chancery.stop().await;
    chancery.start_with(&["--no-sign-in-link"]).await;
    assert_eq!(status_with(&chancery, &cookie).await, 200);
    for link in [unspent, printed] {
        assert_eq!(chancery.spend(&link).await.status, 303);
    }
    chancery_tests::until("the banner", || chancery.log().contains("run `chancery dashboard`")).await;
}

#[tokio::test]
async fn a_cookie_changes_things_only_from_our_own_pages_and_makes_no_link() {
    let (chancery, neighbour) = tokio::join!(Installation::builder().start(), Installation::builder().start());
    let (ours, theirs) = (cookie(&chancery).await, cookie(&neighbour).await);
    assert_ne!(ours.split('=').next(), theirs.split('=').next(), "one would replace the other in a browser");
    let jar = format!("{theirs}; {ours}");
    assert_eq!((status_with(&chancery, &jar).await, status_with(&neighbour, &jar).await), (200, 200));
    assert_eq!(status_with(&neighbour, &ours).await, 401);

    let (here, there) = (chancery.endpoint().http.as_str(), neighbour.endpoint().http.as_str());
    let post = |path, headers: &[(&str, &str)]| {
        let request = with(&chancery, &jar, Method::POST, path);
        headers.iter().fold(request, |request, &(name, value)| request.header(name, value))
    };
    let (task, link) = (json!({"prompt": "Hello"}), chancery.sign_in_link().await);
    let foreign: [&[_]; 5] = [
        &[],
        &[("origin", there)],
        &[("origin", "null")],
        &[("sec-fetch-site", "same-site")],
        &[("sec-fetch-site", "cross-site"), ("origin", here)],
    ];
    for headers in foreign {
        Response::of(post("/v1/tasks", headers).json(&task)).await.problem(403, "forbidden");
        let form = post("/sign-in", headers).header("content-type", "application/x-www-form-urlencoded");
        assert_eq!(Response::of(form.body(format!("code={}", code(&link)))).await.status, 403, "{headers:?}");
        assert_eq!(Response::of(post("/sign-out", headers)).await.status, 403, "{headers:?}");
    }
    assert_eq!(chancery.get("/v1/tasks").await.ok()["items"], json!([]));
    for proof in [("origin", here), ("sec-fetch-site", "same-origin")] {
        Response::of(post("/v1/tasks", &[proof]).json(&task)).await.ok();
        Response::of(post("/v1/sign-in-links", &[proof])).await.problem(403, "forbidden");
    }
    // A proxy's own password travels beside the cookie.
    Response::of(with(&chancery, &jar, Method::GET, "/v1/tasks").basic_auth("a", Some("b"))).await.ok();
    assert_eq!(chancery.spend(&link).await.status, 303);
}

#[tokio::test]
async fn signing_out_and_a_reset_end_a_sign_in_with_its_streams_and_waits_on_every_replica() {
    let gate = Gate::new();
    let held = say("Late").after(&gate);
    let chancery = Installation::builder().script(move |_| held.clone()).start().await;
    let (host, _reservation) = Host::reserve();
    let address = format!("{}:7700", host.ip);
    let serve = chancery.command(&["serve", "gateway", "--config", "chancery.toml", "--listen", &address]);
    let replica = Daemon::new("replica", serve.into_std(), chancery.home());
    replica.start();
    until("the replica to listen", || std::net::TcpStream::connect(&address).is_ok()).await;
    let on_replica =
        |cookie: &str, path: &str| http_client().get(format!("http://{address}{path}")).header("cookie", cookie);

    let (leaving, staying, unspent) = (cookie(&chancery).await, cookie(&chancery).await, chancery.sign_in_link().await);
    let task = chancery.submit("Take your time").await;
    let mut events = Events::open(on_replica(&leaving, &format!("/v1/sessions/{}/events", task.session_id))).await;
    let wait = tokio::spawn(Response::of(on_replica(&leaving, &format!("/v1/tasks/{}?wait=60", task.id))));
    gate.reached().await;

    let left = Response::of(chancery.navigation(Method::POST, "/sign-out").header("cookie", &leaving)).await;
    assert_eq!((left.status, left.header("location")), (303, Some("/sign-in")));
    assert!(left.header("set-cookie").unwrap().contains("Max-Age=0"));
    Response::of(on_replica(&leaving, "/v1/tasks")).await.problem(401, "unauthorized");
    Response::of(on_replica(&staying, "/v1/tasks")).await.ok();
    wait.await.unwrap().problem(401, "unauthorized");
    while events.next().await.is_some() {}

    chancery.cli(&["owner", "reset"]).await.ok();
    Response::of(on_replica(&staying, "/v1/tasks")).await.problem(401, "unauthorized");
    assert_eq!((status_with(&chancery, &staying).await, chancery.spend(&unspent).await.status), (401, 401));
    let fresh = chancery.spend(chancery.cli(&["dashboard"]).await.ok().trim_end()).await;
    Response::of(on_replica(&fresh.cookie(), "/v1/tasks")).await.ok();
}

#[tokio::test]
async fn a_stranger_is_told_what_to_run_and_comes_back_to_the_page_they_wanted() {
    let chancery = Installation::builder().start().await;
    let turned_away = Response::of(chancery.navigation(Method::GET, "/tasks?status=failed")).await;
    assert!(turned_away.status == 401 && turned_away.text.contains("chancery dashboard"), "{turned_away:?}");
    let wanted = turned_away.cookie();
    let planted = |path| format!("{}={path}", wanted.split('=').next().unwrap());
    let cases = [(wanted.clone(), "/tasks?status=failed"), (planted("/x.example"), "/"), (planted("a%0Ab"), "/")];
    for (jar, landing) in cases {
        let form =
            chancery.navigation(Method::POST, "/sign-in").header("content-type", "application/x-www-form-urlencoded");
        let form = form.header("cookie", jar).body(format!("code={}", code(&chancery.sign_in_link().await)));
        assert_eq!(Response::of(form).await.header("location"), Some(landing));
    }

    let marked_up = Response::of(chancery.navigation(Method::GET, "/sign-in?code=%22%3E%3Cb%3E")).await;
    assert!(marked_up.status == 200 && !marked_up.text.contains("<b>"), "{}", marked_up.text);
    let lost = chancery.page("/nowhere").await;
    assert!(lost.status == 404 && lost.text.contains("<h1>") && lost.header("content-security-policy").is_some());
    chancery.get("/nowhere").await.problem(404, "not_found");
    for (accept, is_index) in
        [("*/*", true), ("text/html;q=0, application/json", true), ("application/json, text/html", false)]
    {
        let root = Response::of(chancery.anonymous(Method::GET, "/").header("accept", accept)).await;
        assert_eq!(
            (root.status, root.json["openapi"] == "/openapi.json"),
            (if is_index { 200 } else { 401 }, is_index)
        );
    }
}
