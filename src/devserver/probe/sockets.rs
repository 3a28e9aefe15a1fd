//! Lists the machine's listening TCP sockets, and tells which belong to a run.

use std::net::SocketAddr;

pub(in crate::devserver) struct Listener {
    pub(in crate::devserver) address: SocketAddr,
    pub(in crate::devserver) owned: bool,
    /// Differs for a socket that was opened anew.
    pub(super) id: u64,
}

/// Every listening socket; those that one of `pids` holds are marked as owned.
#[cfg(target_os = "linux")]
pub(super) fn listening(pids: &[u32]) -> Vec<Listener> {
    use std::collections::HashSet;
    use std::fs::{self, File};
    use std::io::{BufRead, BufReader};

    let inode_of = |entry: fs::DirEntry| {
        let link = fs::read_link(entry.path()).ok()?;
        let inode = link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?;
        inode.parse::<u64>().ok()
    };
    let sockets: Vec<_> = ["/proc/net/tcp", "/proc/net/tcp6"]
        .into_iter()
        .filter_map(|table| File::open(table).ok())
        .flat_map(|table| BufReader::new(table).lines().map_while(Result::ok))
        .filter_map(|row| parse_row(&row))
        .collect();
    let held: HashSet<_> = pids
        .iter()
        .filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok())
        .flat_map(|descriptors| descriptors.flatten().filter_map(inode_of))
        .collect();
    let listener = |(address, id)| Listener {
        address,
        owned: held.contains(&id),
        id,
    };
    sockets.into_iter().map(listener).collect()
}

/// The address and inode in a row of `/proc/net/tcp`, if the socket is listening.
#[cfg(target_os = "linux")]
fn parse_row(row: &str) -> Option<(SocketAddr, u64)> {
    use std::net::IpAddr;

    const LISTEN: &str = "0A";
    let mut fields = row.split_ascii_whitespace();
    let (ip, port) = fields.nth(1)?.split_once(':')?;
    if fields.nth(1)? != LISTEN {
        return None;
    }
    // The address is printed as 32-bit words in the machine's byte order.
    let mut octets = Vec::new();
    for word in ip.as_bytes().chunks(8) {
        let word = u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?;
        octets.extend(word.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(&octets[..]) {
        Ok(octets) => IpAddr::from(octets),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(octets).ok()?).to_canonical(),
    };
    let port = u16::from_str_radix(port, 16).ok()?;
    Some((SocketAddr::new(ip, port), fields.nth(5)?.parse().ok()?))
}

/// Every listening socket; those that one of `pids` holds are marked as owned.
#[cfg(not(target_os = "linux"))]
pub(super) fn listening(pids: &[u32]) -> Vec<Listener> {
    use listeners::{Protocol, SocketState};

    let mut all: Vec<_> = listeners::get_all()
        .unwrap_or_default()
        .into_iter()
        .filter(|socket| socket.protocol == Protocol::TCP && socket.state == SocketState::Listen)
        .map(|socket| Listener {
            address: socket.socket,
            owned: pids.contains(&socket.process.pid),
            id: socket.process.pid.into(),
        })
        .collect();
    all.sort_by_key(|listener| listener.id);
    all
}
