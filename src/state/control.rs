//! The control socket, by which the commands and the hook reach a running proxy: one line of JSON each
//! way. It is a Unix socket in the proxy's private folder, or a named pipe on Windows.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use super::{Folder, ProxyState};
use crate::watch::Why;

const LONGEST_LINE: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "camelCase")]
pub(crate) enum ControlRequest {
    Restart {
        force: bool,
    },
    /// A request of its own, so that a proxy which knows of no worktrees refuses it.
    RestartIn {
        force: bool,
        worktree: PathBuf,
    },
    Pause,
    Resume,
    /// Check the stamp, and reply once the outcome of any reload is known.
    Settle,
    /// `mcp-reload why`, with an absolute path.
    Why {
        path: Option<PathBuf>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ControlReply {
    pub(crate) ok: bool,
    pub(crate) message: String,
    /// Newer than `reload.json` may be, which is written in the background.
    pub(crate) state: ProxyState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) why: Option<Why>,
}

pub(crate) type ControlCall = (ControlRequest, oneshot::Sender<ControlReply>);

/// Starts passing the requests that come to `folder`'s socket on to `calls`.
pub(crate) fn listen(folder: &Folder, calls: mpsc::Sender<ControlCall>) -> io::Result<AbortHandle> {
    let mut acceptor = transport::Acceptor::bind(folder)?;
    let task = tokio::spawn(async move {
        loop {
            match acceptor.accept().await {
                Ok(stream) => {
                    tokio::spawn(serve(stream, calls.clone()));
                }
                // Most likely out of descriptors, which trying again at once would not mend.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    Ok(task.abort_handle())
}

/// Sends a request to the proxy that owns `folder`, and waits for its reply.
pub(crate) async fn call(folder: &Folder, request: &ControlRequest) -> io::Result<ControlReply> {
    let mut stream = transport::connect(folder).await?;
    write_line(&mut stream, request).await?;
    read_line(&mut stream).await
}

async fn serve(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    calls: mpsc::Sender<ControlCall>,
) -> Option<()> {
    let (reply_to, reply) = oneshot::channel();
    let request = read_line(&mut stream).await.ok()?;
    calls.send((request, reply_to)).await.ok()?;
    // The sender writes nothing more, so a read ends only when it hangs up.
    let reply = tokio::select! {
        reply = reply => reply.ok()?,
        _ = stream.read_u8() => return None,
    };
    write_line(&mut stream, &reply).await.ok()
}

async fn write_line(
    stream: &mut (impl AsyncWrite + Unpin),
    value: &impl Serialize,
) -> io::Result<()> {
    let line = serde_json::to_string(value)? + "\n";
    stream.write_all(line.as_bytes()).await
}

async fn read_line<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let (mut reader, mut line) = (BufReader::new(stream.take(LONGEST_LINE)), String::new());
    if reader.read_line(&mut line).await? == 0 {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it hung up"));
    }
    Ok(serde_json::from_str(&line)?)
}

#[cfg(unix)]
mod transport {
    use std::io;
    use std::os::unix::fs::symlink;
    use std::path::PathBuf;

    use tempfile::{Builder, NamedTempFile};
    use tokio::net::{UnixListener, UnixStream};

    use super::Folder;

    pub(super) struct Acceptor(UnixListener);

    impl Acceptor {
        pub(super) fn bind(folder: &Folder) -> io::Result<Self> {
            let (path, _link) = address(folder);
            let _ = std::fs::remove_file(&path);
            UnixListener::bind(path).map(Self)
        }

        pub(super) async fn accept(&mut self) -> io::Result<UnixStream> {
            Ok(self.0.accept().await?.0)
        }
    }

    pub(super) async fn connect(folder: &Folder) -> io::Result<UnixStream> {
        let (path, _link) = address(folder);
        UnixStream::connect(path).await
    }

    /// A socket's path is limited to about 100 bytes, so a longer one is reached through a link to
    /// its folder. The link lasts until it is dropped.
    fn address(folder: &Folder) -> (PathBuf, Option<NamedTempFile<()>>) {
        let fits = |path: &PathBuf| path.as_os_str().len() < 100;
        let path = folder.0.join("control");
        if fits(&path) {
            return (path, None);
        }
        let link_in = |place: PathBuf| {
            let link = Builder::new().make_in(place, |link| symlink(&folder.0, link));
            let link = link.ok()?;
            Some((link.path().join("control"), Some(link))).filter(|(path, _)| fits(path))
        };
        let places = [std::env::temp_dir(), "/tmp".into()];
        // With no link, using the long path gives the error that names the cause.
        places.into_iter().find_map(link_in).unwrap_or((path, None))
    }
}

#[cfg(windows)]
mod transport {
    use std::time::Duration;
    use std::{io, mem};

    use tokio::net::windows::named_pipe::{
        ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions,
    };

    use super::Folder;

    const ERROR_PIPE_BUSY: i32 = 231;

    pub(super) struct Acceptor {
        name: String,
        next: NamedPipeServer,
    }

    impl Acceptor {
        pub(super) fn bind(folder: &Folder) -> io::Result<Self> {
            let name = name(folder);
            let next = ServerOptions::new()
                .first_pipe_instance(true)
                .create(&name)?;
            Ok(Self { name, next })
        }

        pub(super) async fn accept(&mut self) -> io::Result<NamedPipeServer> {
            self.next.connect().await?;
            Ok(mem::replace(
                &mut self.next,
                ServerOptions::new().create(&self.name)?,
            ))
        }
    }

    pub(super) async fn connect(folder: &Folder) -> io::Result<NamedPipeClient> {
        loop {
            match ClientOptions::new().open(name(folder)) {
                Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY) => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                opened => return opened,
            }
        }
    }

    fn name(folder: &Folder) -> String {
        format!(
            r"\\.\pipe\mcp-reload-{}",
            folder.0.file_name().unwrap_or_default().display()
        )
    }
}
