//! The built-in MCP server that runs a project's dev processes and says whether they came up.
//!
//! `mcp` and `http` face the client. `processes` holds one `run` for each name in the `config`.
//! A run feeds its `log` and its judge in `ready`, for which `page` makes the HTTP requests.
//! `outcome`, `summary` and `sentences` put the verdict into words.
//! `record` keeps it on disk for the commands. Of the proxy it knows only the job file.

mod busy_port;
mod config;
mod edits;
mod http;
mod log;
mod mcp;
mod outcome;
mod page;
mod pattern;
mod processes;
mod ready;
mod record;
mod run;
mod sentences;
mod summary;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use http::Http;
pub(crate) use record::{ProcessRecord, ServerRecord};
use rmcp::ServiceExt;
pub(crate) use summary::Summary;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::process::StopSignals;
use mcp::DevTools;
use processes::DevProcesses;
use record::writer::RecordWriter;

/// Once input has ended: for requests to be answered, and again for their replies to be written.
const LAST_REPLIES_TIMEOUT: Duration = Duration::from_millis(250);
/// For processes to stop once input has ended. Clients kill the server after four seconds.
const STOP_AFTER_INPUT_TIMEOUT: Duration = Duration::from_secs(3);
/// For processes to stop after a signal, which a kill follows closely.
const STOP_AFTER_SIGNAL_TIMEOUT: Duration = Duration::from_millis(200);

pub(crate) struct Options {
    /// The config file, if it is not to be searched for.
    pub(crate) config: Option<PathBuf>,
    /// Serve over HTTP in place of stdio.
    pub(crate) http: Option<Http>,
    /// The private folder under which to keep the record that the commands read.
    pub(crate) state_root: Option<PathBuf>,
}

/// Serves until the client is gone or a signal comes, and then stops every process.
pub(crate) fn run(options: Options) -> anyhow::Result<ExitCode> {
    crate::process::runtime::block_on(serve(options))?.map(|()| ExitCode::SUCCESS)
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let mut signals = StopSignals::listen()?;
    let new_recorder = |root| RecordWriter::new(root, options.http.is_some());
    let processes = Arc::new(DevProcesses {
        config_file: options.config,
        recorder: options.state_root.map(new_recorder),
        ..DevProcesses::default()
    });
    let server = DevTools(Arc::clone(&processes));
    let mut session = None;
    let grace = match options.http {
        // A person pressed Ctrl-C, and can press it again.
        Some(http) => tokio::select! {
            Err(error) = http::serve(server, http) => return Err(error),
            () = signals.recv() => run::STOP_TIMEOUT,
        },
        None => tokio::select! {
            unfinished = serve_stdio(server) => {
                session = unfinished;
                STOP_AFTER_INPUT_TIMEOUT
            }
            () = signals.recv() => STOP_AFTER_SIGNAL_TIMEOUT,
        },
    };
    tokio::select! {
        () = processes.close(grace) => {}
        () = signals.recv() => processes.close(STOP_AFTER_SIGNAL_TIMEOUT).await,
    }
    if let Some(session) = session {
        let _ = timeout(LAST_REPLIES_TIMEOUT, session).await;
    }
    Ok(())
}

/// Serves until input ends, and returns the session if it still owes replies.
async fn serve_stdio(server: DevTools) -> Option<JoinHandle<()>> {
    // Input is relayed to see its end at once: `rmcp` would first wait for the calls in flight.
    let (input, mut relay) = tokio::io::duplex(64 * 1024);
    let mut session = tokio::spawn(async move {
        match server.serve((input, tokio::io::stdout())).await {
            Ok(service) => {
                let _ = service.waiting().await;
            }
            Err(error) => tracing::debug!("no session: {error}"),
        }
    });
    let mut stdin = tokio::io::stdin();
    tokio::select! {
        _ = tokio::io::copy(&mut stdin, &mut relay) => {}
        _ = &mut session => return None,
    }
    let _ = relay.shutdown().await;
    let ended = timeout(LAST_REPLIES_TIMEOUT, &mut session).await;
    ended.is_err().then_some(session)
}
