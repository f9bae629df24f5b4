//! The operator's exceptions to the address rules. There is no I/O here.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use url::{Host, Url};

use crate::address::{Restricted, destination};

/// What may be reached besides the public internet. By default, nothing.
#[derive(Debug, Clone, Default)]
pub struct AllowList(Vec<Entry>);

#[derive(Debug, thiserror::Error)]
#[error(
    "entry {0} must be a host name or an address, with or without a port, or a network: \
     \"wiki.internal\", \"10.0.0.5:8080\" or \"10.0.0.0/8\""
)]
pub struct BadEntry(usize);

#[derive(Debug, Clone)]
enum Entry {
    Network(IpNet),
    Address(IpAddr, Option<u16>),
    Name(String, Option<u16>),
}

impl AllowList {
    pub fn parse(entries: &[impl AsRef<str>]) -> Result<Self, BadEntry> {
        let numbered = entries.iter().zip(1..);
        let parsed = numbered.map(|(entry, number)| Entry::parse(entry.as_ref().trim()).ok_or(BadEntry(number)));
        parsed.collect::<Result<_, _>>().map(Self)
    }

    /// The host and port of a URL that the operator has chosen.
    pub fn origin_of(url: &Url) -> Self {
        Self(url.host().map(|host| Entry::of(host.to_owned(), url.port_or_known_default())).into_iter().collect())
    }

    /// Whether a connection to `address` may be made. `name` is what resolved to it, if anything did.
    pub fn judge(&self, name: Option<&str>, address: SocketAddr) -> Result<(), Restricted> {
        let Some(restricted) = Restricted::of(address.ip()) else { return Ok(()) };
        let ip = destination(address.ip());
        let has_port = |port: &Option<u16>| port.is_none_or(|port| port == address.port());
        let covers = |entry: &Entry| match entry {
            Entry::Address(listed, port) => destination(*listed) == ip && has_port(port),
            // No one who lists a network or a name means to give the machine's credentials away with it.
            _ if restricted == Restricted::Metadata => false,
            Entry::Network(network) => network.contains(&ip),
            Entry::Name(listed, port) => name.map(without_root) == Some(listed.as_str()) && has_port(port),
        };
        if self.0.iter().any(covers) { Ok(()) } else { Err(restricted) }
    }
}

impl Entry {
    fn parse(text: &str) -> Option<Self> {
        if let Ok(network) = text.parse() {
            return Some(Self::Network(network));
        }
        if let Ok(address) = text.parse() {
            return Some(Self::Address(address, None));
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, Some(port.parse().ok()?)),
            _ => (text, None),
        };
        match Host::parse(host).ok()? {
            // A URL may spell 10.0.0.1 as 10.1, which here is more likely a network that was cut short.
            Host::Ipv4(address) if address.to_string() != host => None,
            Host::Domain(name) if name.contains(['*', ',']) => None,
            host => Some(Self::of(host, port)),
        }
    }

    fn of(host: Host, port: Option<u16>) -> Self {
        match host {
            Host::Domain(name) => Self::Name(without_root(&name).into(), port),
            Host::Ipv4(address) => Self::Address(address.into(), port),
            Host::Ipv6(address) => Self::Address(address.into(), port),
        }
    }
}

fn without_root(name: &str) -> &str {
    name.strip_suffix('.').unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_opens_what_it_names_and_no_more() {
        for (entry, name, address, is_open) in [
            ("10.0.0.0/8", None, "10.9.9.9:1", true),
            ("10.0.0.0/8", Some("any.example"), "[::ffff:10.9.9.9]:1", true),
            ("10.0.0.0/8", None, "192.168.0.1:1", false),
            ("fd00::/8", None, "[fd12::1]:1", true),
            (" 10.0.0.5 ", None, "10.0.0.5:1", true),
            ("10.0.0.5", None, "10.0.0.6:1", false),
            ("10.0.0.5:80", None, "10.0.0.5:80", true),
            ("10.0.0.5:80", None, "10.0.0.5:81", false),
            ("::1", None, "[::1]:1", true),
            ("[::1]", None, "[::1]:1", true),
            ("[::1]:80", None, "[::1]:81", false),
            ("Wiki.Internal", Some("wiki.internal."), "10.0.0.5:1", true),
            ("wiki.internal", Some("a.wiki.internal"), "10.0.0.5:1", false),
            ("wiki.internal", None, "10.0.0.5:1", false),
            ("wiki.internal:80", Some("wiki.internal"), "10.0.0.5:81", false),
            ("0.0.0.0/0", None, "169.254.169.254:80", false),
            ("wiki.internal", Some("wiki.internal"), "169.254.169.254:80", false),
            ("169.254.169.254", None, "169.254.169.254:80", true),
        ] {
            let verdict = AllowList::parse(&[entry]).unwrap().judge(name, address.parse().unwrap());
            assert_eq!(verdict.is_ok(), is_open, "{entry} for {name:?} at {address}");
        }
    }

    #[test]
    fn with_no_entry_only_public_addresses_are_open() {
        let judge = |address: &str| AllowList::default().judge(Some("any.example"), address.parse().unwrap());
        assert_eq!((judge("11.0.0.0:443"), judge("10.0.0.0:443")), (Ok(()), Err(Restricted::Private)));
    }

    #[test]
    fn an_entry_that_could_be_misread_is_refused_by_its_number() {
        for entry in ["", "*", "*.internal", "http://wiki", "wiki/path", "10.1", "10.0.0.0/33", "a:99999", "a,b", "a b"]
        {
            let error = AllowList::parse(&["wiki", entry]).unwrap_err();
            assert!(error.to_string().starts_with("entry 2 "), "{entry}");
        }
    }
}
