//! Lists listening TCP sockets: from `/proc` on Linux, through `listeners` elsewhere.

use std::net::SocketAddr;

pub(crate) use system::{all, held_by};

pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    /// Differs for a socket that was opened anew.
    pub(crate) id: u64,
}

#[cfg(target_os = "linux")]
mod system {
    use std::collections::HashSet;
    use std::fs;
    use std::net::{IpAddr, SocketAddr};

    use super::Listener;

    /// Each protocol's name, as a socket gives it, and its table.
    const TABLES: [(&[u8], &str); 2] =
        [(b"TCP\0", "/proc/net/tcp"), (b"TCPv6\0", "/proc/net/tcp6")];

    pub(crate) fn all() -> Vec<Listener> {
        TABLES.iter().flat_map(|(_, table)| read(table)).collect()
    }

    pub(crate) fn held_by(pids: &[u32]) -> Vec<Listener> {
        let folders = pids
            .iter()
            .filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok());
        let (mut inodes, mut tables) = (HashSet::new(), HashSet::new());
        for descriptor in folders.flatten().flatten().map(|entry| entry.path()) {
            let Some(inode) = socket_inode(&descriptor) else {
                continue;
            };
            inodes.insert(inode);
            // A table takes milliseconds to read even when empty, so only those in use are read.
            let mut name = [0; 32];
            let length = rustix::fs::getxattr(&descriptor, "system.sockprotoname", &mut name);
            let name = length.ok().map(|length| &name[..length]);
            let in_use = TABLES
                .iter()
                .filter(|(protocol, _)| name.is_none_or(|name| name == *protocol));
            tables.extend(in_use.map(|(_, table)| *table));
        }
        let listeners = tables.into_iter().flat_map(read);
        listeners
            .filter(|listener| inodes.contains(&listener.id))
            .collect()
    }

    fn socket_inode(descriptor: &std::path::Path) -> Option<u64> {
        let link = fs::read_link(descriptor).ok()?;
        let inode = link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?;
        inode.parse().ok()
    }

    fn read(table: &str) -> Vec<Listener> {
        let rows = fs::read_to_string(table).unwrap_or_default();
        rows.lines().filter_map(parse_row).collect()
    }

    /// `None` unless the row is that of a listening socket.
    fn parse_row(row: &str) -> Option<Listener> {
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
        Some(Listener {
            address: SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?),
            id: fields.nth(5)?.parse().ok()?,
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use listeners::{Protocol, SocketState};

    use super::Listener;

    /// A socket's id is its owner's pid.
    pub(crate) fn all() -> Vec<Listener> {
        let sockets = listeners::get_all().unwrap_or_default().into_iter();
        let mut all: Vec<_> = sockets
            .filter(|socket| {
                socket.protocol == Protocol::TCP && socket.state == SocketState::Listen
            })
            .map(|socket| Listener {
                address: socket.socket,
                id: socket.process.pid.into(),
            })
            .collect();
        all.sort_by_key(|listener| listener.id);
        all
    }

    pub(crate) fn held_by(pids: &[u32]) -> Vec<Listener> {
        let mut listeners = all();
        listeners.retain(|listener| pids.iter().any(|&pid| listener.id == u64::from(pid)));
        listeners
    }
}
