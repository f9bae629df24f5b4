//! One network namespace for each host, all on one bridge. The clients and the model sit on the bridge itself.

use std::{collections::HashMap, fmt, net::Ipv4Addr};

use chancery_tests::run;
use tokio::{process::Command, sync::Mutex};

pub(crate) const BRIDGE: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 254);
/// No interface has this address, so frames sent to it vanish, and the sender learns nothing.
const NOWHERE: &str = "02:77:00:00:ff:ff";

/// A host, by its place in the cluster's list of members.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Host(pub(crate) u8);

impl Host {
    pub(crate) fn address(self) -> Ipv4Addr {
        Ipv4Addr::new(10, 77, 0, self.0 + 1)
    }

    pub(crate) fn entrance(self) -> chancery_tests::Host {
        let prefix = vec!["nsenter".into(), format!("--net=/run/netns/{self}").into()];
        chancery_tests::Host { ip: self.address().into(), prefix }
    }

    fn hardware_address(self) -> String {
        format!("02:77:00:00:00:{:02x}", self.0)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "host{}", self.0)
    }
}

pub(crate) struct Network {
    /// How many partitions stand between a sender and a receiver.
    cuts: Mutex<HashMap<(Host, Host), i32>>,
}

impl Network {
    pub(crate) async fn build(hosts: impl IntoIterator<Item = Host>) -> Self {
        let bridge = format!("link add hub type bridge\naddress add {BRIDGE}/24 dev hub\nlink set hub up");
        ip(None, &format!("link set lo up\n{bridge}")).await;
        for host in hosts {
            let (address, hardware) = (host.address(), host.hardware_address());
            let cable = format!("link add {host} type veth peer name eth0 address {hardware} netns {host}");
            ip(None, &format!("netns add {host}\n{cable}\nlink set {host} master hub up")).await;
            ip(Some(host), &format!("link set lo up\naddress add {address}/24 dev eth0\nlink set eth0 up")).await;
        }
        Self { cuts: Mutex::default() }
    }

    /// Silently drops every packet between `host` and `peers`. Their connections stay open.
    pub(crate) async fn cut(&self, host: Host, peers: &[Host]) {
        self.change(host, peers, 1).await;
    }

    pub(crate) async fn heal(&self, host: Host, peers: &[Host]) {
        self.change(host, peers, -1).await;
    }

    async fn change(&self, host: Host, peers: &[Host], by: i32) {
        let mut cuts = self.cuts.lock().await;
        let mut entry = |from: Host, to: Host| {
            let standing = cuts.entry((from, to)).or_default();
            *standing += by;
            let hardware = if *standing > 0 { NOWHERE.into() } else { to.hardware_address() };
            format!("neighbour replace {} lladdr {hardware} nud permanent dev eth0\n", to.address())
        };
        let mut batches = vec![(host, peers.iter().map(|&peer| entry(host, peer)).collect::<String>())];
        batches.extend(peers.iter().map(|&peer| (peer, entry(peer, host))));
        futures::future::join_all(batches.iter().map(|(host, batch)| ip(Some(*host), batch))).await;
    }
}

async fn ip(host: Option<Host>, batch: &str) {
    let mut command = Command::new("ip");
    command.args(host.iter().flat_map(|host| ["-netns".to_owned(), host.to_string()]));
    run(command.args(["-batch", "-"]), format!("{batch}\n").as_bytes()).await.ok();
}
