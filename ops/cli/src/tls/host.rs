//! The name by which a server is reached, and which its certificate must bear.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr},
    str::FromStr,
};

use rustls::pki_types::ServerName;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Host(ServerName<'static>);

impl Host {
    pub(crate) fn server_name(&self) -> &ServerName<'static> {
        &self.0
    }

    /// Where a server of this name listens, unless it is told otherwise.
    pub(crate) fn listen_address(&self) -> IpAddr {
        match self.0 {
            ServerName::IpAddress(address) => address.into(),
            _ => Ipv4Addr::UNSPECIFIED.into(),
        }
    }

    pub(crate) fn with_port(&self, port: u16) -> String {
        if self.listen_address().is_ipv6() { format!("[{self}]:{port}") } else { format!("{self}:{port}") }
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self(address.into())
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
        if bare.parse().is_ok_and(|address: IpAddr| address.is_unspecified()) {
            return Err(format!("{text} is an address to listen on: give the one that other hosts connect to"));
        }
        let name = ServerName::try_from(bare.to_ascii_lowercase());
        name.map(Self).map_err(|_| format!("`{text}` is neither a host name nor an IP address"))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_str())
    }
}
