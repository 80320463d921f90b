//! Which addresses may be fetched.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use ipnet::IpNet;
use serde::Deserialize;
use url::{Host, Url};

use crate::Error;

/// IANA's special-purpose ranges, multicast, and the address at which Azure's hosts serve guests.
const RESERVED: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 \
    169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 \
    198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
    ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";

/// The addresses of `url`'s host, if all are public or the host is `listed`. A caller connects to
/// these and does not look the name up again, since a second answer could differ.
pub async fn addresses(url: &Url, listed: &[PrivateHost]) -> Result<Vec<SocketAddr>, Error> {
    let ("http" | "https", Some(host), Some(port)) =
        (url.scheme(), url.host(), url.port_or_known_default())
    else {
        return Err(Error::NotWeb);
    };
    // The URL parser has already turned every spelling of a number into an address.
    let addresses: Vec<SocketAddr> = match host {
        Host::Ipv4(address) => vec![(address, port).into()],
        Host::Ipv6(address) => vec![(address, port).into()],
        Host::Domain(name) => {
            let found = tokio::net::lookup_host((name, port)).await;
            found.map_err(|_| Error::UnknownName(name.to_owned()))?.collect()
        }
    };
    let is_listed = listed.iter().any(|it| it.host == host && it.port.is_none_or(|it| it == port));
    if is_listed || addresses.iter().all(|address| is_public(address.ip())) {
        return Ok(addresses);
    }
    Err(Error::Private(format!("{host}:{port}")))
}

fn is_public(address: IpAddr) -> bool {
    static RANGES: LazyLock<Vec<IpNet>> =
        LazyLock::new(|| RESERVED.split(' ').flat_map(str::parse).collect());
    let address = match address.to_canonical() {
        // A network without IPv4 reaches it through this prefix (NAT64).
        IpAddr::V6(address) if address.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(address.to_bits() as u32).into()
        }
        address => address,
    };
    !RANGES.iter().any(|range| range.contains(&address))
}

/// `HOST` or `HOST:PORT`, which may be fetched though it is not public.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct PrivateHost {
    host: Host,
    port: Option<u16>,
}

impl TryFrom<String> for PrivateHost {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        let with_port =
            written.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = with_port.unzip();
        let host = Host::parse(host.unwrap_or(&written)).ok().filter(|_| !written.contains('*'));
        let fix = r#"write one host, such as "nas.local", "192.168.1.5:8080" or "[fd00::5]""#;
        Ok(Self { host: host.ok_or(fix)?, port })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_public_addresses_from_all_others() {
        let public = "1.1.1.1 100.128.0.1 172.32.0.1 223.255.255.255 2606:4700::1 2001:4860::8 \
            ::ffff:8.8.8.8 64:ff9b::808:808";
        let others = "0.0.0.0 10.1.2.3 100.100.100.200 127.9.9.9 168.63.129.16 169.254.169.254 \
            172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.0.1 198.19.0.1 198.51.100.1 \
            203.0.113.1 224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 \
            64:ff9b::a00:1 64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 5f00::1 \
            fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        for (addresses, expected) in [(public, true), (others, false)] {
            for address in addresses.split(' ') {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn a_listed_host_is_one_host() {
        for good in ["nas.local", "NAS:80", "10.0.0.1:8080", "[fd00::5]", "[::1]:80"] {
            assert!(PrivateHost::try_from(good.to_owned()).is_ok(), "{good}");
        }
        for bad in ["", "http://nas", "*.local", "10.0.0.0/8", "nas:99999", "::1"] {
            assert!(PrivateHost::try_from(bad.to_owned()).is_err(), "{bad}");
        }
    }
}
