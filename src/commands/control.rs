//! `mcp-reload restart`, `pause` and `resume`.

use std::io::{self, Write};
use std::process::ExitCode;

use tokio::task::JoinSet;

use super::ask::ask;
use super::select;
use crate::process::runtime;
use crate::state::ProxyState;
use crate::state::control::ControlRequest;
use crate::text::plain;

/// Sends `request` to the proxy that `name` means, or with `all` to each one that it matches.
pub(crate) fn run(
    name: Option<&str>,
    all: bool,
    request: ControlRequest,
) -> anyhow::Result<ExitCode> {
    let all_did_it = if all {
        runtime::block_on(ask_all(select::at_least_one(name)?, request))??
    } else {
        let proxy = select::only(name, "name one by its pid, or pass --all")?;
        let reply = runtime::block_on(ask(&proxy, &request))??;
        print(&proxy.name, &reply.message)?;
        reply.ok
    };
    Ok(ExitCode::from(u8::from(!all_did_it)))
}

/// They are asked at once, so that one that is slow or frozen holds up no other.
async fn ask_all(proxies: Vec<ProxyState>, request: ControlRequest) -> io::Result<bool> {
    let mut replies = JoinSet::new();
    for proxy in proxies {
        let request = request.clone();
        replies.spawn(async move { (ask(&proxy, &request).await, proxy) });
    }
    let mut all_did_it = true;
    while let Some(joined) = replies.join_next().await {
        let (reply, proxy) = joined?;
        all_did_it &= reply.as_ref().is_ok_and(|reply| reply.ok);
        let message = match reply {
            Ok(reply) => reply.message,
            Err(failure) => format!("{}; {}", failure.error, failure.hint),
        };
        print(&select::label(&proxy), &message)?;
    }
    Ok(all_did_it)
}

fn print(proxy: &str, message: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", plain(&format!("{proxy}: {message}")))
}
