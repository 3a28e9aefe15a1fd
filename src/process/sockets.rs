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

/// A dual-stack socket is listed as `::ffff:127.0.0.1`.
fn plain(address: SocketAddr) -> SocketAddr {
    (address.ip().to_canonical(), address.port()).into()
}

#[cfg(target_os = "linux")]
mod system {
    use std::collections::{BTreeMap, HashMap};

    use procfs::net::{TcpNetEntry, TcpState, tcp, tcp6};

    use super::{Listener, plain};
    use crate::process::table;

    type ReadTable = fn() -> procfs::ProcResult<Vec<TcpNetEntry>>;

    /// Each protocol's name, as a socket gives it, and its table.
    const TABLES: [(&[u8], ReadTable); 2] = [(b"TCP\0", tcp), (b"TCPv6\0", tcp6)];

    pub(crate) fn all() -> Vec<Listener> {
        TABLES
            .iter()
            .flat_map(|(_, read)| listeners_in(*read))
            .collect()
    }

    /// The listeners of every process that this user may inspect.
    pub(super) fn with_holders() -> Vec<Listener> {
        super::held_by(&Vec::from_iter(table::all_pids()))
    }

    /// As `held_by`, but cheaper where the sockets are among those `known` from an earlier call.
    pub(crate) fn still_held_by(pids: &[u32], known: &[Listener]) -> Vec<Listener> {
        let of = |&pid| table::descriptors(pid).map(move |it| (pid, it));
        let (mut holders, mut tables) = (HashMap::<u64, Vec<u32>>::new(), BTreeMap::new());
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
            let is_in_use = |(protocol, _): &(&[u8], _)| name.is_none_or(|it| it == *protocol);
            tables.extend(TABLES.into_iter().filter(is_in_use));
        }
        let mut listeners = known.to_vec();
        listeners.extend(tables.into_values().flat_map(listeners_in));
        listeners.retain_mut(|listener| {
            listener.holders = holders.remove(&listener.id).unwrap_or_default();
            !listener.holders.is_empty()
        });
        listeners
    }

    fn listeners_in(read: ReadTable) -> impl Iterator<Item = Listener> {
        let sockets = read().unwrap_or_default().into_iter();
        let listening = sockets.filter(|it| it.state == TcpState::Listen);
        listening.map(|it| Listener {
            address: plain(it.local_address),
            id: it.inode,
            holders: Vec::new(),
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use listeners::{Protocol, SocketState};

    use super::{Listener, plain};

    /// A socket's id is its owner's pid.
    pub(crate) fn all() -> Vec<Listener> {
        let sockets = listeners::get_all().unwrap_or_default().into_iter();
        let mut all: Vec<_> = sockets
            .filter(|socket| {
                socket.protocol == Protocol::TCP && socket.state == SocketState::Listen
            })
            .map(|socket| Listener {
                address: plain(socket.socket),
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
