//! Asks a running proxy over its control socket, and says what is wrong if no reply comes.

use std::io::{self, ErrorKind};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::state::control::{self, ControlReply, ControlRequest};
use crate::state::{Folder, ProxyState};
use crate::text::Hinted;

/// How often a proxy that is taking long is asked for a sign of life.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A live proxy replies to [`ControlRequest::Settle`] within 5 s.
const CHECK_TIMEOUT: Duration = Duration::from_secs(7);

/// A build may take minutes, so the wait has no limit while the proxy shows that it is alive.
pub(super) async fn ask(
    proxy: &ProxyState,
    request: &ControlRequest,
) -> Result<ControlReply, Hinted> {
    let folder = folder_of(proxy)?;
    let error = tokio::select! {
        reply = control::call(&folder, request) => match reply {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        },
        () = silence(&folder) => io::Error::other("it does not answer"),
    };
    // A proxy hangs up on a request that it does not know.
    let has_hung_up = error.kind() == ErrorKind::UnexpectedEof;
    if has_hung_up && matches!(sign_of_life(&folder).await, Some(Ok(_))) {
        return Err(Hinted::new(
            "that proxy does not know this command; it is an older release",
            "reconnect the server in its client, so that this release runs it",
        ));
    }
    Err(Hinted::new(
        format!("no reply from the proxy: {error}"),
        "check that its client is not suspended; `mcp-reload status` shows if it is there, and if it acts late",
    ))
}

pub(super) fn folder_of(proxy: &ProxyState) -> Result<Folder, Hinted> {
    proxy.folder().ok_or_else(|| {
        Hinted::new(
            "that proxy could not make its state folder",
            "see its stderr, in the client's log for the server",
        )
    })
}

async fn silence(folder: &Folder) {
    loop {
        sleep(CHECK_INTERVAL).await;
        if sign_of_life(folder).await.is_none() {
            return;
        }
    }
}

/// `None` if the proxy neither replies nor hangs up.
async fn sign_of_life(folder: &Folder) -> Option<io::Result<ControlReply>> {
    let call = control::call(folder, &ControlRequest::Settle);
    timeout(CHECK_TIMEOUT, call).await.ok()
}
