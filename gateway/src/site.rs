//! Where people reach this installation. Every link, redirect and cookie is built here.

use std::{net::IpAddr, time::Duration};

use axum::http::{HeaderValue, header, request::Parts};
use cookie::{Cookie, SameSite};
use ipnet::IpNet;
use kit::{
    config::Http,
    credentials::{Credentials, Secret},
};
use schemas::{Code, Digest, Problem, text};
use url::Url;

use crate::server::Peer;

pub struct Site {
    public: Option<Url>,
    trusted_proxies: Vec<IpNet>,
    /// Browsers share cookies between a host's ports, so their names tell installations apart.
    installation: String,
}

impl Site {
    pub(crate) fn new(http: &Http, credentials: &Credentials) -> Self {
        // Every replica has this password, and it outlasts restarts.
        let password = Secret::from(credentials.bus.password.clone());
        let digest = Digest::of(format!("cookie name {}", password.expose())).to_string();
        Self {
            public: http.public_url.as_ref().map(|public| public.url().clone()),
            trusted_proxies: http.trusted_proxies.clone(),
            installation: text::prefix(&digest, 8).into(),
        }
    }

    /// The path that the installation is served under. It starts and ends with a slash.
    pub fn base(&self) -> &str {
        self.public.as_ref().map_or("/", Url::path)
    }

    /// The address of `path`, which has no leading slash. Without `public_url` it names no host.
    pub fn link(&self, path: &str) -> String {
        format!("{}{path}", self.public.as_ref().map_or("/", Url::as_str))
    }

    /// The whole address of `path`, for whoever sent `request` to take elsewhere.
    pub fn whole_link(&self, request: &Parts, path: &str) -> Result<String, Problem> {
        let origin = self.origin(request).ok_or_else(|| Problem::invalid("the request names no host"))?;
        Ok(format!("{origin}{}{path}", self.base()))
    }

    /// A browser sends cookies with other sites' requests too, but no page can set these headers.
    pub(crate) fn require_same_origin(&self, request: &Parts) -> Result<(), Problem> {
        let is_ours = match (request.headers.get("sec-fetch-site"), request.headers.get(header::ORIGIN)) {
            (Some(site), _) => site == "same-origin",
            (None, Some(origin)) => self.origin(request).is_some_and(|ours| *origin == ours),
            (None, None) => false,
        };
        let refusal = "the request did not come from this installation's own pages; if it did, set `public_url` to \
                       the address in the browser";
        if is_ours { Ok(()) } else { Err(Problem::new(Code::Forbidden, refusal)) }
    }

    /// The value of the cookie that [`Self::set_cookie`] set for `purpose`.
    pub fn cookie(&self, request: &Parts, purpose: &str) -> Option<String> {
        let name = self.cookie_name(request, purpose);
        request.headers.get_all(header::COOKIE).iter().find_map(|line| {
            // Another program on this host may have set one that is not ASCII.
            let line = String::from_utf8_lossy(line.as_bytes());
            let ours = Cookie::split_parse(line).flatten().find(|cookie| cookie.name() == name)?;
            Some(percent_encoding::percent_decode_str(ours.value()).decode_utf8_lossy().into_owned())
        })
    }

    /// A `Set-Cookie` header. A lifetime of zero removes the cookie.
    pub fn set_cookie(&self, request: &Parts, purpose: &str, value: &str, lifetime: Duration) -> HeaderValue {
        let value = percent_encoding::utf8_percent_encode(value, percent_encoding::NON_ALPHANUMERIC).to_string();
        let cookie = Cookie::build((self.cookie_name(request, purpose), value))
            .path(self.base())
            .max_age(lifetime.try_into().unwrap_or_default())
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.is_secure(request));
        cookie.to_string().try_into().expect("every part of it is percent-encoded")
    }

    /// The nearest sender that is not a trusted proxy.
    pub(crate) fn client(&self, request: &Parts) -> Option<IpAddr> {
        let mut senders = self.forwarded(request, "x-forwarded-for").map_while(|sender| sender.parse().ok());
        senders.find(|sender| !self.trusts(sender)).or(request.extensions.get::<Peer>().map(|peer| peer.address))
    }

    /// The same, as the sign-in log has it.
    pub(crate) fn address(&self, request: &Parts) -> String {
        self.client(request).map(|address| address.to_string()).unwrap_or_default()
    }

    /// With a prefix, browsers take the cookie only over HTTPS and, with `__Host-`, only from this very host.
    fn cookie_name(&self, request: &Parts, purpose: &str) -> String {
        let prefix = match (self.is_secure(request), self.base()) {
            (true, "/") => "__Host-",
            (true, _) => "__Secure-",
            (false, _) => "",
        };
        format!("{prefix}chancery-{}-{purpose}", self.installation)
    }

    fn is_secure(&self, request: &Parts) -> bool {
        let scheme = self.public.as_ref().map(Url::scheme);
        match scheme.or_else(|| self.forwarded(request, "x-forwarded-proto").next()) {
            Some(scheme) => scheme.eq_ignore_ascii_case("https"),
            None => request.extensions.get::<Peer>().is_some_and(|peer| peer.is_encrypted),
        }
    }

    fn origin(&self, request: &Parts) -> Option<String> {
        let asked = || {
            let forwarded = self.forwarded(request, "x-forwarded-host").next();
            let host = forwarded.or_else(|| request.headers.get(header::HOST)?.to_str().ok())?;
            Url::parse(&format!("{}://{host}", if self.is_secure(request) { "https" } else { "http" })).ok()
        };
        Some(self.public.clone().or_else(asked)?.origin().ascii_serialization())
    }

    /// A trusted proxy's list, last first: it appends to whatever its client sent.
    fn forwarded<'a>(&self, request: &'a Parts, name: &str) -> impl Iterator<Item = &'a str> {
        let is_believed = request.extensions.get::<Peer>().is_some_and(|peer| self.trusts(&peer.address));
        let lines = is_believed.then(|| request.headers.get_all(name)).into_iter().flatten();
        lines.rev().flat_map(|line| line.to_str().unwrap_or_default().rsplit(',')).map(str::trim)
    }

    fn trusts(&self, address: &IpAddr) -> bool {
        self.trusted_proxies.iter().any(|network| network.contains(address))
    }
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::*;

    fn site(public: Option<&str>) -> Site {
        let public = public.map(|url| url.parse().unwrap());
        Site { public, trusted_proxies: vec!["10.0.0.0/8".parse().unwrap()], installation: "a1".into() }
    }

    fn request(peer: &str, headers: &[(&str, &str)]) -> Parts {
        let start = Request::builder().extension(Peer { address: peer.parse().unwrap(), is_encrypted: false });
        let request = headers.iter().fold(start, |request, &(name, value)| request.header(name, value.as_bytes()));
        request.header("host", "inner:7700").body(()).unwrap().into_parts().0
    }

    #[test]
    fn only_a_trusted_proxy_is_believed_and_only_about_what_it_added() {
        let forwarded = [
            ("x-forwarded-proto", "http, https"),
            ("x-forwarded-host", "claimed.example"),
            ("x-forwarded-host", "Example.org:443"),
            ("x-forwarded-for", "192.0.2.1, 192.0.2.2, 10.0.0.2"),
        ];
        for (public, peer, link, client) in [
            (None, "10.0.0.1", "https://example.org/x", "192.0.2.2"),
            (None, "192.0.2.9", "http://inner:7700/x", "192.0.2.9"),
            (Some("http://set.example/a/"), "10.0.0.1", "http://set.example/a/x", "192.0.2.2"),
        ] {
            let (site, request) = (site(public), request(peer, &forwarded));
            assert_eq!(site.whole_link(&request, "x").unwrap(), link);
            assert_eq!(site.client(&request), client.parse().ok());
        }
    }

    #[test]
    fn a_cookie_is_read_back_among_those_of_other_programs() {
        let (site, value) = (site(Some("https://example.org/")), "tasks?q=é; x=%41");
        let set = site.set_cookie(&request("::1", &[]), "p", value, Duration::from_secs(9));
        let (pair, attributes) = set.to_str().unwrap().split_once("; ").unwrap();
        assert!(pair.starts_with("__Host-chancery-a1-p="), "{pair}");
        assert_eq!(attributes, "HttpOnly; SameSite=Lax; Secure; Path=/; Max-Age=9");
        let line = format!("name=Zoë; bare; chancery-a1-p=planted; {pair}");
        assert_eq!(site.cookie(&request("::1", &[("cookie", &line)]), "p").as_deref(), Some(value));
    }
}
