//! Watches a server that something else runs and restarts.
//!
//! A reloader such as `uvicorn --reload` keeps the socket open throughout. Its server stops accepting,
//! and exits only once every stream has been closed, the proxy's included.

use std::pin::pin;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::exchange::Exchanger;

const KNOCK_INTERVAL: Duration = Duration::from_millis(500);
/// A server that runs a call may be too busy to accept, and its streams are worth keeping.
const BUSY_PATIENCE: Duration = Duration::from_secs(5);

/// Returns once the server has gone or has been replaced. Each time that it stops accepting, the
/// proxy's connections are released.
pub(super) async fn until_gone(exchanger: &Exchanger, is_busy: impl Fn() -> bool) {
    loop {
        let (mut knock, began) = (pin!(exchanger.client.connector.knock()), Instant::now());
        let knocked = loop {
            if let Ok(knocked) = timeout(KNOCK_INTERVAL, &mut knock).await {
                break knocked;
            }
            if !is_busy() || began.elapsed() > BUSY_PATIENCE {
                exchanger.release_connections();
                break knock.await;
            }
        };
        // A server that has stopped listening may still finish its calls.
        if knocked.is_err() && !is_busy() {
            return;
        }
        sleep(KNOCK_INTERVAL).await;
    }
}
