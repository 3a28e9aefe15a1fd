//! Lists listening TCP sockets: from `/proc` on Linux, through `listeners` elsewhere.

use std::net::SocketAddr;

pub(crate) use system::{all, still_held_by};

#[derive(Clone)]
pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    /// Differs for a socket that was opened anew.
    pub(crate) id: u64,
    /// The processes that hold it, of those that were looked at. [`all`] may leave it empty.
    pub(crate) holders: Vec<u32>,
}

/// The sockets that these processes listen on.
pub(crate) fn held_by(pids: &[u32]) -> Vec<Listener> {
    still_held_by(pids, &[])
}

/// Who listens on a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    Pid(u32),
    /// A process that this user may not inspect.
    Hidden,
}

/// Who listens on `port`, if anyone does. Of a parent and its workers, it gives the lowest pid.
pub(crate) fn holder(port: u16) -> Option<Holder> {
    let on_port = |listener: &Listener| listener.address.port() == port;
    if !all().iter().any(on_port) {
        return None;
    }
    let pid = holders(port).into_iter().min();
    Some(pid.map_or(Holder::Hidden, Holder::Pid))
}

/// The processes that listen on `port`, of those that this user may inspect.
pub(crate) fn holders(port: u16) -> Vec<u32> {
    let listeners = system::with_holders().into_iter();
    let listeners = listeners.filter(|listener| listener.address.port() == port);
    listeners.flat_map(|listener| listener.holders).collect()
}

#[cfg(target_os = "linux")]
mod system {
    use std::collections::{HashMap, HashSet};
    use std::fs;
    use std::net::{IpAddr, SocketAddr};

    use super::Listener;
    use crate::process::table;

    /// Each protocol's name, as a socket gives it, and its table.
    const TABLES: [(&[u8], &str); 2] =
        [(b"TCP\0", "/proc/net/tcp"), (b"TCPv6\0", "/proc/net/tcp6")];

    pub(crate) fn all() -> Vec<Listener> {
        TABLES.iter().flat_map(|(_, table)| read(table)).collect()
    }

    /// The listeners of every process that this user may inspect.
    pub(super) fn with_holders() -> Vec<Listener> {
        super::held_by(&Vec::from_iter(table::all_pids()))
    }

    /// As `held_by`, but cheaper where the sockets are among those `known` from an earlier call.
    pub(crate) fn still_held_by(pids: &[u32], known: &[Listener]) -> Vec<Listener> {
        let of = |&pid| table::descriptors(pid).map(move |it| (pid, it));
        let (mut holders, mut tables) = (HashMap::<u64, Vec<u32>>::new(), HashSet::new());
        for (pid, (descriptor, target)) in pids.iter().flat_map(of) {
            let Some(inode) = table::socket_inode(&target) else {
                continue;
            };
            holders.entry(inode).or_default().push(pid);
            if known.iter().any(|listener| listener.id == inode) {
                continue;
            }
            // A table takes milliseconds to read even when empty, so only those in use are read.
            let mut name = [0; 32];
            let length = rustix::fs::getxattr(&descriptor, "system.sockprotoname", &mut name);
            let name = length.ok().map(|length| &name[..length]);
            let in_use = TABLES
                .iter()
                .filter(|(protocol, _)| name.is_none_or(|name| name == *protocol));
            tables.extend(in_use.map(|(_, table)| *table));
        }
        let mut listeners = known.to_vec();
        listeners.extend(tables.into_iter().flat_map(read));
        listeners.retain_mut(|listener| {
            listener.holders = holders.remove(&listener.id).unwrap_or_default();
            !listener.holders.is_empty()
        });
        listeners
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
            holders: Vec::new(),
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
                // A dual-stack socket is listed as `::ffff:127.0.0.1`.
                address: (socket.socket.ip().to_canonical(), socket.socket.port()).into(),
                id: socket.process.pid.into(),
                holders: vec![socket.process.pid],
            })
            .collect();
        all.sort_by_key(|listener| listener.id);
        all
    }

    pub(super) fn with_holders() -> Vec<Listener> {
        all()
    }

    pub(crate) fn still_held_by(pids: &[u32], _known: &[Listener]) -> Vec<Listener> {
        let mut listeners = all();
        listeners.retain(|listener| pids.iter().any(|&pid| listener.id == u64::from(pid)));
        listeners
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_traced_to_its_holder() {
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, pid) = (socket.local_addr().unwrap(), std::process::id());
        assert_eq!(holder(address.port()), Some(Holder::Pid(pid)));
        let own = held_by(&[pid]);
        assert!(
            own.iter()
                .any(|it| it.address == address && it.holders == [pid])
        );
    }

    #[test]
    fn an_ipv4_address_on_an_ipv6_socket_is_given_as_ipv4() {
        let Ok(socket) = std::net::TcpListener::bind("[::ffff:127.0.0.1]:0") else {
            // There is no IPv6, or as on Windows, its sockets take no IPv4 by default.
            return;
        };
        let plain = SocketAddr::from(([127, 0, 0, 1], socket.local_addr().unwrap().port()));
        let own = held_by(&[std::process::id()]);
        assert!(own.iter().any(|it| it.address == plain));
    }
}
