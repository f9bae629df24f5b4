//! One nats-server of a cluster, as `--node` gives it.

use std::{collections::HashSet, num::NonZeroU16};

use anyhow::{Context as _, anyhow, ensure};

use crate::tls::Host;

const NODES: usize = 3;
const CLIENT_PORT: u16 = 4222;
const ROUTE_PORT: u16 = 6222;

#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) host: Host,
    pub(super) client_port: u16,
    pub(super) route_port: u16,
    pub(super) monitor_port: Option<u16>,
}

impl Node {
    pub(super) fn parse_all(texts: &[String]) -> anyhow::Result<Vec<Self>> {
        ensure!(texts.len() == NODES, "a cluster has {NODES} nodes, not {}: give --node once for each", texts.len());
        let parse = |(text, number): (&String, u32)| {
            let node = Self::parse(format!("nats-{number}"), text.trim());
            node.with_context(|| format!("--node {text} is not HOST[:CLIENT[:ROUTE[:MONITOR]]]"))
        };
        let nodes = texts.iter().zip(1..).map(parse).collect::<anyhow::Result<Vec<_>>>()?;
        let mut taken = HashSet::new();
        for node in &nodes {
            for port in [node.client_port, node.route_port].into_iter().chain(node.monitor_port) {
                let address = node.host.with_port(port);
                ensure!(taken.insert(address.clone()), "{address} is used twice: give each node ports of its own");
            }
        }
        Ok(nodes)
    }

    fn parse(name: String, text: &str) -> anyhow::Result<Self> {
        ensure!(!text.contains("://"), "it takes no scheme");
        let host_ends = text.find(']').map(|bracket| bracket + 1).or_else(|| text.find(':'));
        let (host, ports) = text.split_at(host_ends.unwrap_or(text.len()));
        ensure!(!ports.contains("::"), "an IPv6 address goes in brackets");
        let host = host.parse::<Host>().map_err(|cause| anyhow!(cause))?;
        let port = |text: &str| text.parse().map(NonZeroU16::get).map_err(|_| anyhow!("`{text}` is not a port"));
        let ports = match ports {
            "" => Vec::new(),
            ports => ports.strip_prefix(':').unwrap_or(ports).split(':').map(port).collect::<Result<_, _>>()?,
        };
        ensure!(ports.len() <= 3, "it has more than three ports");
        let port = |place: usize| ports.get(place).copied();
        let (client_port, route_port) = (port(0).unwrap_or(CLIENT_PORT), port(1).unwrap_or(ROUTE_PORT));
        Ok(Self { name, host, client_port, route_port, monitor_port: port(2) })
    }

    pub(super) fn route(&self) -> String {
        self.host.with_port(self.route_port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(first: &str) -> anyhow::Result<Vec<Node>> {
        Node::parse_all(&[first.into(), "b".into(), "c".into()])
    }

    #[test]
    fn a_node_is_a_name_or_an_address_with_optional_ports() {
        for (text, route, listen, monitor) in [
            (" N1.Internal ", "n1.internal:6222", "0.0.0.0", None),
            ("10.0.0.1:1", "10.0.0.1:6222", "10.0.0.1", None),
            ("[fd00::1]", "[fd00::1]:6222", "fd00::1", None),
            ("[::1]:1:2:3", "[::1]:2", "::1", Some(3)),
        ] {
            let node = parse(text).unwrap().remove(0);
            let found = (node.route(), node.host.listen_address().to_string(), node.monitor_port);
            assert_eq!(found, (route.into(), listen.into(), monitor));
        }
    }

    #[test]
    fn a_wrong_node_is_refused_with_its_cause() {
        for (text, cause) in [
            ("nats://a:4222", "no scheme"),
            ("fd00::1", "in brackets"),
            ("0.0.0.0", "an address to listen on"),
            ("a,b", "neither a host name"),
            ("a:0", "`0` is not a port"),
            ("a:70000", "`70000` is not a port"),
            ("a:1:2:3:4", "more than three"),
            ("a:6222", "a:6222 is used twice"),
            ("B", "b:4222 is used twice"),
        ] {
            let refusal = format!("{:#}", parse(text).unwrap_err());
            assert!(refusal.contains(cause), "{text}: {refusal}");
        }
    }
}
