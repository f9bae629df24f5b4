//! Which addresses are not on the public internet. There is no I/O here.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

/// Why an address is out of reach by default.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Restricted {
    Loopback,
    Private,
    LinkLocal,
    /// A cloud hands out the machine's credentials here.
    Metadata,
    /// Multicast, documentation and the other blocks with a special purpose.
    Reserved,
}

impl Restricted {
    /// Nothing, if the address is public.
    pub fn of(address: IpAddr) -> Option<Self> {
        match destination(address) {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Option<Self> {
        Some(match address.octets() {
            // Most clouds; AWS's containers and pods; Tencent; Alibaba; Azure's host agent; Oracle.
            [169, 254, 169, 254]
            | [169, 254, 170, 2 | 23]
            | [169, 254, 0, 23]
            | [100, 100, 100, 200]
            | [168, 63, 129, 16]
            | [192, 0, 0, 192] => Self::Metadata,
            // A connection to the unspecified address reaches this machine.
            [127, ..] | [0, 0, 0, 0] => Self::Loopback,
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => Self::Private,
            [169, 254, ..] => Self::LinkLocal,
            [0 | 224.., ..]
            | [192, 0, 0 | 2, _]
            | [192, 88, 99, _]
            | [198, 18 | 19, ..]
            | [198, 51, 100, _]
            | [203, 0, 113, _] => Self::Reserved,
            _ => return None,
        })
    }

    fn of_v6(address: Ipv6Addr) -> Option<Self> {
        Some(match address.segments() {
            // AWS and Google.
            [0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23 | 0x254] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254] => Self::Metadata,
            [0, 0, 0, 0, 0, 0, 0, 0 | 1] => Self::Loopback,
            [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Self::Private,
            [0xfe80..=0xfebf, ..] => Self::LinkLocal,
            // Protocols such as Teredo, and documentation.
            [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => Self::Reserved,
            [0x2000..=0x3fff, ..] => return None,
            _ => Self::Reserved,
        })
    }
}

impl fmt::Display for Restricted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Loopback => "loopback",
            Self::Private => "private",
            Self::LinkLocal => "link-local",
            Self::Metadata => "cloud metadata",
            Self::Reserved => "reserved",
        })
    }
}

/// Where packets end up: an IPv4-mapped, NAT64 or 6to4 address stands for the IPv4 address inside it.
pub(crate) fn destination(address: IpAddr) -> IpAddr {
    let IpAddr::V6(outer) = address else { return address };
    match outer.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => address,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{Restricted::*, *};

    #[test]
    fn each_block_is_known_from_edge_to_edge() {
        for (expected, addresses) in [
            (Some(Loopback), "127.0.0.0 127.255.255.255 0.0.0.0 ::1 ::"),
            (Some(Private), "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.0 192.168.255.255"),
            (Some(Private), "100.64.0.0 100.127.255.255 fc00:: fdff::1 fec0::1"),
            (Some(LinkLocal), "169.254.0.0 169.254.255.255 fe80::1 febf::1"),
            (Some(Metadata), "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 fd00:ec2::254"),
            (Some(Reserved), "0.0.0.1 192.0.0.1 192.0.2.1 198.18.0.0 198.19.255.255 203.0.113.9 224.0.0.0"),
            (Some(Reserved), "255.255.255.255 ff02::1 2001::1 2001:db8::1 3fff::1 64:ff9b:1::1 ::10.0.0.1 100::1"),
            (None, "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0"),
            (None, "169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.169.0.0 198.20.0.0"),
            (None, "223.255.255.255 2000:: 2001:200:: 2001:db9:: 2a00::1 3fff:1000::"),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(Restricted::of(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, ..ProptestConfig::default() })]

        #[test]
        fn what_the_standard_library_calls_special_is_restricted_in_every_wrapping(bits: u32) {
            let address = Ipv4Addr::from(bits);
            let verdict = Restricted::of(address.into());
            let special = address.is_loopback() || address.is_private() || address.is_link_local()
                || address.is_multicast() || address.is_documentation();
            prop_assert!(!special || verdict.is_some());
            let bits = u128::from(bits);
            for wrapped in [0xffff << 32 | bits, 0x64_ff9b << 96 | bits, 0x2002 << 112 | bits << 80 | 1] {
                prop_assert_eq!(Restricted::of(Ipv6Addr::from(wrapped).into()), verdict);
            }
        }
    }
}
