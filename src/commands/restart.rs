//! `mcp-reload restart`.

use std::io::{self, Write};
use std::process::ExitCode;

use anstream::adapter::strip_str;

use super::select;
use crate::hint::Hinted;
use crate::runtime;
use crate::state::control::{self, Request};

pub(crate) fn run(name: Option<&str>, force: bool) -> anyhow::Result<ExitCode> {
    let (folder, proxy) = select::only(name)?;
    let reply = runtime::block_on(control::call(&folder, &Request::Restart { force }))?.map_err(
        |error| {
            Hinted::new(
                format!("no reply from the proxy: {error}"),
                "run `mcp-reload status` to see if it is still there",
            )
        },
    )?;
    writeln!(
        io::stdout(),
        "{}",
        strip_str(&format!("{}: {}", proxy.name, reply.message))
    )?;
    Ok(if reply.ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
