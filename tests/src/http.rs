//! Plain HTTP requests to the gateway.

use reqwest::{Method, RequestBuilder, Url, header::HeaderMap, redirect::Policy};
use schemas::identity::SignInLink;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Account, within};

const FORM: &str = "application/x-www-form-urlencoded";

#[expect(deprecated, reason = "reqwest wants a TLS provider, though the tests speak plain HTTP")]
pub fn client() -> reqwest::Client {
    // Fails only where another test has installed it.
    let _ = rustls::crypto::ring::default_provider().install_default();
    // No pooling: a connection to a gateway that was killed would fail the next request.
    let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0);
    builder.redirect(Policy::none()).tls_certs_only([]).build().expect("an HTTP client")
}

/// A whole response.
#[derive(Debug, Clone)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// `Null` if the body is not JSON.
    pub json: Value,
}

impl Response {
    /// Sends a request made with [`Account::request`] or [`Account::anonymous`].
    pub async fn of(request: RequestBuilder) -> Self {
        let exchange = async {
            let response = request.send().await?;
            reqwest::Result::Ok((response.status().as_u16(), response.headers().clone(), response.text().await?))
        };
        let (status, headers, text) = within("an HTTP response", exchange).await.expect("the gateway answers");
        Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The first cookie that it sets, as a `Cookie` header gives it back.
    #[track_caller]
    pub fn cookie(&self) -> String {
        let set = self.header("set-cookie").unwrap_or_else(|| panic!("no cookie with {}: {}", self.status, self.text));
        set.split(';').next().unwrap_or_default().into()
    }

    /// Requires a 2xx status, and returns the body.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "the gateway answered {}: {}", self.status, self.text);
        self.json
    }

    /// Requires a 2xx status and a body of this type.
    #[track_caller]
    pub fn parse<T: DeserializeOwned>(self) -> T {
        let body = self.ok();
        T::deserialize(&body).unwrap_or_else(|error| panic!("{error} in {body}"))
    }

    /// Requires a problem document with this status and code, and returns its detail.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> &str {
        assert_eq!((self.status, self.json["code"].as_str()), (status, Some(code)), "{}", self.text);
        assert_eq!(self.header("content-type"), Some("application/problem+json"));
        self.json["detail"].as_str().expect("a problem has a detail")
    }
}

impl Account {
    /// A request with no key, to finish and pass to [`Response::of`].
    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.endpoint().http))
    }

    /// A request with its key, to finish and pass to [`Response::of`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(&self.endpoint().token)
    }

    pub async fn get(&self, path: &str) -> Response {
        Response::of(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Response {
        Response::of(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Response {
        Response::of(self.request(Method::PUT, path).json(&body)).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Response {
        Response::of(self.request(Method::PATCH, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Response {
        Response::of(self.request(Method::DELETE, path)).await
    }

    /// The items of a list's first page.
    pub async fn items<T: DeserializeOwned>(&self, path: &str) -> Vec<T> {
        self.get(path).await.parse::<schemas::Page<T>>().items
    }
}

/// The dashboard, as a browser with no script meets it. Paths start with a slash, and redirects are not followed.
impl Account {
    /// A fresh one-time link. Its page has one button, which signs in.
    pub async fn sign_in_link(&self) -> String {
        Response::of(self.request(Method::POST, "/v1/sign-in-links")).await.parse::<SignInLink>().url
    }

    /// Presses the button on a link's page.
    pub async fn spend(&self, link: &str) -> Response {
        let link = Url::parse(link).expect("a link is a URL");
        let form = link.query().expect("a link has a code").to_owned();
        Response::of(self.navigation(Method::POST, "/sign-in").header("content-type", FORM).body(form)).await
    }

    /// A request from a browser that has not signed in.
    pub fn navigation(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).header("accept", "text/html").header("origin", &self.endpoint().http)
    }

    /// A request from a browser that has. They all share one sign-in.
    pub async fn signed_in(&self, method: Method, path: &str) -> RequestBuilder {
        let cookie = self.cookie.get_or_init(async || self.spend(&self.sign_in_link().await).await.cookie()).await;
        self.navigation(method, path).header("cookie", cookie)
    }

    pub async fn page(&self, path: &str) -> Response {
        Response::of(self.signed_in(Method::GET, path).await).await
    }

    /// Posts a form.
    pub async fn submit_form(&self, path: &str, fields: &[(&str, &str)]) -> Response {
        let mut encoder = Url::parse(&self.endpoint().http).expect("the endpoint is a URL");
        encoder.query_pairs_mut().extend_pairs(fields);
        let form = encoder.query().unwrap_or_default().to_owned();
        Response::of(self.signed_in(Method::POST, path).await.header("content-type", FORM).body(form)).await
    }
}
