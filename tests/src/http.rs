//! Plain HTTP requests to the gateway.

use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Installation, within};

#[expect(deprecated, reason = "reqwest wants a TLS provider, though the tests speak plain HTTP")]
pub fn client() -> reqwest::Client {
    // Fails only where another test has installed it.
    let _ = rustls::crypto::ring::default_provider().install_default();
    // No pooling: a connection to a gateway that was killed would fail the next request.
    let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0);
    builder.tls_certs_only([]).build().expect("an HTTP client")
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
    /// Sends a request made with [`Installation::request`] or [`Installation::anonymous`].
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

impl Installation {
    /// A request with no key, to finish and pass to [`Response::of`].
    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.endpoint().http))
    }

    /// A request with the owner's key, to finish and pass to [`Response::of`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(&self.endpoint().token)
    }

    pub async fn get(&self, path: &str) -> Response {
        Response::of(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Response {
        Response::of(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Response {
        Response::of(self.request(Method::DELETE, path)).await
    }

    /// The items of a list's first page.
    pub async fn items<T: DeserializeOwned>(&self, path: &str) -> Vec<T> {
        self.get(path).await.parse::<schemas::Page<T>>().items
    }
}
