//! `mcp-reload restart`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::select;
use crate::hint::Hinted;
use crate::runtime;
use crate::state::Folder;
use crate::state::control::{self, Reply, Request};
use crate::text::plain;

/// How often a proxy that is taking long is asked for a sign of life.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A live proxy replies to [`Request::Settle`] within 5 s.
const CHECK_TIMEOUT: Duration = Duration::from_secs(7);

pub(crate) fn run(name: Option<&str>, force: bool) -> anyhow::Result<ExitCode> {
    let (folder, proxy) = select::only(name)?;
    let reply = runtime::block_on(restart(&folder, force))?.map_err(|error| {
        Hinted::new(
            format!("no reply from the proxy: {error}"),
            "run `mcp-reload status` to see if it is still there, and check that its client is not suspended",
        )
    })?;
    writeln!(
        io::stdout(),
        "{}",
        plain(&format!("{}: {}", proxy.name, reply.message))
    )?;
    Ok(if reply.ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// A build may take minutes, so the wait has no limit while the proxy shows that it is alive.
async fn restart(folder: &Folder, force: bool) -> io::Result<Reply> {
    let silence = async {
        loop {
            sleep(CHECK_INTERVAL).await;
            if let Err(elapsed) =
                timeout(CHECK_TIMEOUT, control::call(folder, &Request::Settle)).await
            {
                return elapsed;
            }
        }
    };
    let request = Request::Restart { force };
    tokio::select! {
        reply = control::call(folder, &request) => reply,
        _ = silence => Err(io::Error::other("it does not answer")),
    }
}
