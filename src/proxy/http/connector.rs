//! Opens connections, and only to the right server.
//!
//! Invariant: with a command, no connection is made to a socket that the child's tree does not hold.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{self, Arc, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{fmt, io};

use hyper::Uri;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::explain::Fault;
use crate::process::sockets::{self, Holder, Listener};
use crate::process::{Members, start_time};

/// Reading the system's sockets takes milliseconds, so a burst of connections shares one reading.
const RECHECK_INTERVAL: Duration = Duration::from_millis(50);
/// How often the processes of a server that does not accept are checked for life.
const HOLDER_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct Connector(Arc<Destination>);

struct Destination {
    addresses: Vec<SocketAddr>,
    /// `None` for a server that something else runs.
    owner: Option<Members>,
    /// The socket that this session began with, and when it was last seen.
    listener: Mutex<Option<(Listener, Instant)>>,
    /// The processes that held an outside server's socket when it first accepted a connection.
    holders: sync::Mutex<Option<Vec<u32>>>,
}

/// No connection was made, so nothing was sent.
#[derive(Debug)]
pub(super) struct NotConnected;

impl Connector {
    pub(super) fn new(addresses: Vec<SocketAddr>, owner: Option<Members>) -> Self {
        Self(Arc::new(Destination {
            addresses,
            owner,
            listener: Mutex::new(None),
            holders: sync::Mutex::default(),
        }))
    }

    /// Fails if nothing listens, or if it is no longer the socket that this session began with.
    pub(super) async fn connect(&self) -> Result<TcpStream, NotConnected> {
        let stream = match self.0.owner {
            Some(owner) => TcpStream::connect(self.own_address(owner).await?).await?,
            None => {
                // Not before one knock has been answered, as a forwarder may never answer any.
                if self.holders().is_some() {
                    self.knock().await?;
                }
                let stream = TcpStream::connect(&self.0.addresses[..]).await?;
                self.check_is_same_server(stream.peer_addr()?).await?;
                stream
            }
        };
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// Waits until an outside server accepts a connection. Fails if it has gone or has been replaced.
    ///
    /// A server closes a connection that ends with no request as soon as it accepts it, and logs nothing.
    pub(super) async fn knock(&self) -> Result<(), NotConnected> {
        let has_ended = |pid: &u32| start_time(*pid).is_none();
        let has_lost_a_holder = || self.holders().iter().flatten().any(has_ended);
        let mut knock = TcpStream::connect(&self.0.addresses[..]).await?;
        knock.shutdown().await?;
        while timeout(HOLDER_INTERVAL, knock.read_u8()).await.is_err() {
            if has_lost_a_holder() {
                return Err(NotConnected);
            }
        }
        if self.holders().is_some() && !has_lost_a_holder() {
            return Ok(());
        }
        // A reloader hands its socket to each server in turn. A worker that only ends is no restart.
        let port = self.0.addresses[0].port();
        let holders = spawn_blocking(move || sockets::holders(port)).await;
        let holders = holders.unwrap_or_default();
        let mut known = self.holders();
        if (known.iter()).any(|known| holders.iter().any(|pid| !known.contains(pid))) {
            return Err(NotConnected);
        }
        *known = Some(holders);
        Ok(())
    }

    fn holders(&self) -> MutexGuard<'_, Option<Vec<u32>>> {
        self.0
            .holders
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Who holds the child's port, if that is a process outside its tree.
    pub(super) async fn stranger(&self) -> Option<Fault> {
        let (target, owner) = (Arc::clone(&self.0), self.0.owner?);
        let find = move || {
            let is_in_the_way = |it: &Listener| target.addresses.iter().any(|at| covers(it, *at));
            let port = sockets::all()
                .into_iter()
                .find(is_in_the_way)?
                .address
                .port();
            let holder = sockets::holder(port)?;
            let is_own = matches!(holder, Holder::Pid(pid) if owner.with_detached().contains(&pid));
            (!is_own).then_some(Fault::PortHeld(port, holder))
        };
        spawn_blocking(find).await.ok()?
    }

    /// Where the server listens, if it has the right port but not the URL's address.
    pub(super) async fn other_address(&self) -> Option<Fault> {
        let target = Arc::clone(&self.0);
        let find = move || {
            let mut listeners = match target.owner {
                Some(owner) => sockets::held_by(&owner.with_detached()),
                None => sockets::all(),
            };
            listeners.retain(|it| it.address.port() == target.addresses[0].port());
            let is_reached = |it: &Listener| target.addresses.iter().any(|at| covers(it, *at));
            let first = listeners
                .first()
                .filter(|_| !listeners.iter().any(is_reached));
            first.map(|it| Fault::ListensElsewhere(it.address))
        };
        spawn_blocking(find).await.ok()?
    }

    async fn own_address(&self, owner: Members) -> Result<SocketAddr, NotConnected> {
        let mut seen = self.0.listener.lock().await;
        let (target, known) = (Arc::clone(&self.0), seen.clone().map(|(it, _)| it));
        let find = move || {
            let own = sockets::still_held_by(&owner.with_detached(), known.as_slice());
            let is_alone = |address| {
                let is_strangers =
                    |it: &Listener| covers(it, address) && own.iter().all(|own| own.id != it.id);
                known.is_some() || !sockets::all().iter().any(is_strangers)
            };
            target.addresses.iter().find_map(|address| {
                let is_known = |it: &Listener| known.as_ref().is_none_or(|known| known.id == it.id);
                let listener = own.iter().find(|it| covers(it, *address) && is_known(it))?;
                is_alone(*address).then(|| listener.clone())
            })
        };
        let listener = spawn_blocking(find)
            .await
            .ok()
            .flatten()
            .ok_or(NotConnected)?;
        // An IPv6 wildcard may or may not take IPv4, so its own family comes first.
        let covered = self.0.addresses.iter().filter(|at| covers(&listener, **at));
        let address = covered
            .min_by_key(|at| at.is_ipv4() != listener.address.is_ipv4())
            .copied();
        *seen = Some((listener, Instant::now()));
        address.ok_or(NotConnected)
    }

    /// A server without sessions shows in no other way that it has been restarted.
    async fn check_is_same_server(&self, address: SocketAddr) -> Result<(), NotConnected> {
        let mut seen = self.0.listener.lock().await;
        if seen
            .as_ref()
            .is_some_and(|(_, at)| at.elapsed() < RECHECK_INTERVAL)
        {
            return Ok(());
        }
        let mut listeners = spawn_blocking(sockets::all).await.unwrap_or_default();
        listeners.retain(|it| covers(it, address));
        if let Some((known, _)) = &*seen {
            listeners.retain(|it| it.id == known.id);
            listeners.first().ok_or(NotConnected)?;
        }
        // A port that is forwarded may have no socket to see.
        *seen = listeners.pop().map(|it| (it, Instant::now()));
        Ok(())
    }
}

fn covers(listener: &Listener, address: SocketAddr) -> bool {
    let ip = listener.address.ip();
    let is_wildcard = ip.is_unspecified() && (ip.is_ipv6() || address.is_ipv4());
    listener.address.port() == address.port() && (ip == address.ip() || is_wildcard)
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<TcpStream>;
    type Error = NotConnected;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, NotConnected>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), NotConnected>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let connector = self.clone();
        Box::pin(async move { connector.connect().await.map(TokioIo::new) })
    }
}

impl From<io::Error> for NotConnected {
    fn from(_: io::Error) -> Self {
        Self
    }
}

impl fmt::Display for NotConnected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the server is not listening")
    }
}

impl std::error::Error for NotConnected {}
