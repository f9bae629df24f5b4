//! `[http]`: where the gateway listens, and how people reach it.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use url::Url;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    pub listen: SocketAddr,
    pub public_url: Option<PublicUrl>,
    /// A chain in PEM, with the server's own certificate first.
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// The peers whose `X-Forwarded-` headers are believed.
    #[serde(deserialize_with = "networks")]
    pub trusted_proxies: Vec<IpNet>,
}

impl Default for Http {
    fn default() -> Self {
        let listen = (Ipv4Addr::LOCALHOST, 7700).into();
        Self { listen, public_url: None, certificate_file: None, key_file: None, trusted_proxies: Vec::new() }
    }
}

/// The address that people type. Its path ends with a slash.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PublicUrl(Url);

impl PublicUrl {
    pub fn url(&self) -> &Url {
        &self.0
    }
}

impl TryFrom<String> for PublicUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or("`public_url` must be a whole address, such as https://example.org/agents")?;
        if !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some() {
            return Err("`public_url` takes no user, password, query or fragment");
        }
        let path = format!("{}/", url.path().trim_end_matches('/'));
        // A browser takes a link that starts with two slashes for another host's, and a semicolon ends a cookie's path.
        if path.contains("//") || path.contains(';') {
            return Err("the path of `public_url` cannot hold `//` or `;`");
        }
        url.set_path(&path);
        Ok(Self(url))
    }
}

/// A lone address is a network of one.
fn networks<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<IpNet>, D::Error> {
    let read = |text: &str| {
        text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
            D::Error::custom("`trusted_proxies` takes addresses and networks, such as 127.0.0.1 or 10.0.0.0/8")
        })
    };
    Vec::<String>::deserialize(list)?.iter().map(|text| read(text.trim())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(key: &str, value: &str) -> Result<Http, String> {
        toml::from_str(&format!("{key} = {value}")).map_err(|error| error.message().to_owned())
    }

    #[test]
    fn a_public_url_is_read_as_people_type_it() {
        for typed in ["https://example.org/agents", "https://example.org:443/agents/", " HTTPS://Example.org/agents// "]
        {
            let http = read("public_url", &format!("{typed:?}")).unwrap();
            let snapshot: Http = serde_json::from_value(serde_json::to_value(http).unwrap()).unwrap();
            assert_eq!(snapshot.public_url.unwrap().url().as_str(), "https://example.org/agents/");
        }
        for bad in ["", "example.org", "example.org:80", "https://me:secret@x", "https://x/?secret", "https://x//y"] {
            let error = read("public_url", &format!("{bad:?}")).unwrap_err();
            assert!(error.contains("`public_url`") && !error.contains("secret"), "{bad}: {error}");
        }
    }

    #[test]
    fn a_proxy_is_an_address_or_a_network() {
        let proxies = read("trusted_proxies", "['127.0.0.1', '10.0.0.0/8', '::1']").unwrap().trusted_proxies;
        assert_eq!(proxies.iter().map(IpNet::to_string).collect::<Vec<_>>(), ["127.0.0.1/32", "10.0.0.0/8", "::1/128"]);
        assert!(read("trusted_proxies", "['nginx']").unwrap_err().contains("10.0.0.0/8"));
    }
}
