//! An API that the operator has named: where it is, what may be asked of it, and the secret that goes along.

use anyhow::{Context as _, anyhow, bail, ensure};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use documents::Content;
use kit::config::{self, Auth, read_secret};
use outbound::{
    AllowList, Client, Method, Request, StatusCode, Url,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use secrecy::{ExposeSecret as _, SecretString};
use serde::Deserialize;

use super::{Variables, redaction::Redactor};
use crate::tool::Doubt;

/// What a model needs to go on. Others, such as `Set-Cookie`, can be credentials themselves.
const SHOWN_HEADERS: [HeaderName; 4] = [header::CONTENT_TYPE, header::LOCATION, header::LINK, header::RETRY_AFTER];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub(crate) enum Verb {
    Get,
    Head,
    Post,
    Put,
    Patch,
    Delete,
}

impl Verb {
    pub(crate) fn writes(self) -> bool {
        !matches!(self, Self::Get | Self::Head)
    }
}

#[derive(Clone)]
pub(crate) struct Connection {
    /// Set if each person has a secret of their own, which goes there.
    pub(super) personal: Option<Auth>,
    pub(crate) description: Option<String>,
    base: Url,
    verbs: Vec<Verb>,
    client: Client,
    /// The secret among them, unless it goes in the query.
    headers: HeaderMap,
    secret_parameter: Option<(String, SecretString)>,
    redactor: Redactor,
}

/// A response, with the secret hidden.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    /// One to a line.
    pub(crate) headers: String,
    pub(crate) body: String,
}

impl Connection {
    pub(super) fn configured(settings: &config::Connection, client: &Client, vars: Variables) -> anyhow::Result<Self> {
        let mut connection = Self::to(&settings.base_url, client)?;
        connection.description = settings.description.clone();
        if !settings.methods.is_empty() {
            let unknown = |name| anyhow!("the method {name:?} is not one of GET, HEAD, POST, PUT, PATCH and DELETE");
            let verbs = settings.methods.iter().map(|name| name.trim().parse().map_err(|_| unknown(name)));
            connection.verbs = verbs.collect::<Result<_, _>>()?;
        }
        for (name, value) in &settings.headers {
            let is_secret = name.eq_ignore_ascii_case("authorization");
            ensure!(!is_secret, "take {name} out of `headers`, and give the secret as `secret_env` or `secret_file`");
            connection.set_header(name, value)?;
        }
        let secret = read_secret("secret", settings.secret_env.as_deref(), settings.secret_file.as_deref(), vars)?;
        match (secret, &settings.auth) {
            (Some(_), _) if settings.personal => {
                bail!("a `personal` connection takes no `secret_env` or `secret_file`")
            }
            (None, auth) if settings.personal => connection.personal = Some(auth.clone().unwrap_or(Auth::Bearer)),
            (Some(secret), auth) => connection.attach(secret, auth.as_ref().unwrap_or(&Auth::Bearer))?,
            (None, Some(_)) => bail!("`auth` needs `secret_env` or `secret_file`"),
            (None, None) => {}
        }
        Ok(connection)
    }

    /// For `GET` alone, with no secret. The operator chose the address, so it need not be in `web.allow`.
    pub(super) fn to(base_url: &str, client: &Client) -> anyhow::Result<Self> {
        let base = outbound::parse_url(base_url).context("`base_url`")?;
        ensure!(
            base.query().is_none() && base.fragment().is_none(),
            "`base_url` must end with its path; a key goes in the query with `auth = {{ query = \"NAME\" }}`"
        );
        Ok(Self {
            personal: None,
            description: None,
            verbs: vec![Verb::Get],
            client: client.allowing(AllowList::origin_of(&base)),
            headers: HeaderMap::new(),
            secret_parameter: None,
            redactor: Redactor::default(),
            base,
        })
    }

    pub(super) fn attach(&mut self, secret: SecretString, auth: &Auth) -> anyhow::Result<()> {
        let text = secret.expose_secret();
        let mut as_sent = text.to_owned();
        match auth {
            Auth::Bearer => self.set_header("Authorization", &format!("Bearer {text}"))?,
            Auth::Scheme(word) => self.set_header("Authorization", &format!("{word} {text}"))?,
            Auth::Basic(user) => {
                as_sent = STANDARD.encode(format!("{user}:{text}"));
                self.set_header("Authorization", &format!("Basic {as_sent}"))?;
            }
            Auth::Header(name) => self.set_header(name, text)?,
            Auth::Query(name) => self.secret_parameter = Some((name.clone(), secret.clone())),
        }
        self.redactor = Redactor::new(text, &as_sent)?;
        Ok(())
    }

    pub(super) fn set_header(&mut self, name: &str, value: &str) -> anyhow::Result<()> {
        let mut value =
            HeaderValue::from_str(value).with_context(|| format!("the value of {name} must be one line"))?;
        value.set_sensitive(true);
        self.headers.insert(HeaderName::try_from(name).map_err(|_| anyhow!("{name:?} is not a header's name"))?, value);
        Ok(())
    }

    pub(crate) fn host(&self) -> String {
        self.base.host_str().unwrap_or_default().into()
    }

    pub(crate) fn base_url(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    pub(crate) fn verbs(&self) -> String {
        self.verbs.iter().map(Verb::to_string).collect::<Vec<_>>().join(", ")
    }

    /// A request for a path below the base URL, or for a whole URL there. It does not hold the secret yet.
    pub(crate) fn request(&self, verb: Verb, path: &str) -> anyhow::Result<Request> {
        ensure!(self.verbs.contains(&verb), "this connection does not allow {verb}, only {}", self.verbs());
        let is_whole = path.starts_with("http://") || path.starts_with("https://");
        let whole = match path {
            _ if is_whole => path.to_owned(),
            _ if path.is_empty() || path.starts_with('?') => format!("{}{path}", self.base),
            _ => format!("{}/{}", self.base_url(), path.trim_start_matches('/')),
        };
        let url = outbound::parse_url(&whole)?;
        ensure!(self.contains(&url), "the path must stay below {}", self.base_url());
        // Some frameworks would let this turn a read into a write that no one was asked about.
        ensure!(url.query_pairs().all(|(name, _)| name != "_method"), "name the method in `method`, not in `_method`");
        Ok(Request::new(Method::from_bytes(verb.to_string().as_bytes())?, url))
    }

    fn contains(&self, url: &Url) -> bool {
        let Some(below) = url.path().strip_prefix(self.base.path().trim_end_matches('/')) else { return false };
        // Parsing has resolved a plain `..`, but a server may find more by decoding, even twice, or by dropping a `;`.
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let climbs = decode(&decode(below)).split(['/', '\\', ';']).any(|segment| segment == "..");
        url.origin() == self.base.origin() && (below.is_empty() || below.starts_with('/')) && !climbs
    }

    /// Adds the secret and sends the request. A redirect is not followed.
    pub(crate) async fn send(&self, mut request: Request) -> anyhow::Result<Answer> {
        let writes = !request.method().is_safe();
        request.headers_mut().extend(self.headers.clone());
        if let Some((name, secret)) = &self.secret_parameter {
            // A link to the next page repeats the parameter, with the secret hidden.
            let pairs = request.url().query_pairs().into_owned();
            let others: Vec<_> = pairs.filter(|(other, _)| other != name).collect();
            request.url_mut().query_pairs_mut().clear().extend_pairs(others).append_pair(name, secret.expose_secret());
        }
        let response = self.client.send(request).await.map_err(|error| {
            let cause = self.hide(error.to_string());
            if writes && error.may_have_arrived() { Doubt(cause).into() } else { anyhow!(cause) }
        })?;
        let redactor = self.redactor.clone();
        let answer = tokio::task::spawn_blocking(move || {
            let shown = response.headers.iter().filter(|(name, _)| SHOWN_HEADERS.contains(name));
            let lines = shown.map(|(name, value)| format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes())));
            let (status, headers) = (response.status, redactor.hide(lines.collect()));
            let body = Content::of(response).text().unwrap_or_else(|_| "[The body is not text.]".into());
            Answer { status, headers, body: redactor.hide(body) }
        });
        Ok(answer.await?)
    }

    fn hide(&self, text: String) -> String {
        self.redactor.hide(text)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use outbound::Limits;

    use super::*;

    fn url_for(path: &str) -> Result<String, String> {
        let client = Client::new(AllowList::default(), Limits { bytes: 0, time: Duration::ZERO });
        let request = Connection::to("http://127.0.0.1:1/v1/", &client).unwrap().request(Verb::Get, path);
        request.map(|request| request.url().as_str().replace("http://127.0.0.1:1", "")).map_err(|why| why.to_string())
    }

    #[test]
    fn a_path_is_found_below_the_base_url() {
        for (path, url) in [
            ("", "/v1/"),
            ("?a=1", "/v1/?a=1"),
            ("users", "/v1/users"),
            ("//users?next=../..", "/v1/users?next=../.."),
            ("projects/a%2Fb", "/v1/projects/a%2Fb"),
            ("é b", "/v1/%C3%A9%20b"),
            ("http://127.0.0.1:1/v1/users?page=2", "/v1/users?page=2"),
        ] {
            assert_eq!(url_for(path).as_deref(), Ok(url));
        }
    }

    #[test]
    fn a_path_cannot_leave_the_base_url() {
        let climbing =
            ["../admin", "a/../../admin", "%2e%2e/admin", "..%2fadmin", "..%255cadmin", "..;/admin", "..\\a"];
        let whole = ["http://127.0.0.1:1/v10", "http://127.0.0.1:2/v1/a", "https://127.0.0.1:1/v1/a"];
        for path in climbing.into_iter().chain(whole) {
            assert_eq!(url_for(path).unwrap_err(), "the path must stay below http://127.0.0.1:1/v1", "{path}");
        }
        assert!(url_for("users?%5Fmethod=DELETE").unwrap_err().contains("`_method`"));
    }
}
