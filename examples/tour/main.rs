//! `cargo run --example tour`: edits, breaks, crashes and fixes a real MCP server, all over one
//! connection through the real proxy. It fails if any answer is not the one promised.

#![allow(clippy::print_stdout, reason = "the tour is what it prints")]

mod client;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Result, ensure};
use serde_json::json;

use client::Client;

const BUILD: &str = "rustc server.rs";

fn main() -> Result<ExitCode> {
    // Cargo builds no binaries for an example, so with arguments this one is `mcp-reload` itself.
    if env::args_os().len() > 1 {
        return Ok(mcp_reload::run());
    }
    let scratch = tempfile::tempdir()?;
    let project = scratch.path().join("greeter");
    let source = project.join("server.rs");
    fs::create_dir(&project)?;
    fs::write(&source, include_str!("server.rs"))?;

    let server = Path::new(".").join(format!("server{}", env::consts::EXE_SUFFIX));
    println!("$ mcp-reload --build '{BUILD}' -- {}", server.display());
    let mut proxy = Command::new(env::current_exe()?);
    proxy
        .args(["--build", BUILD, "--"])
        .arg(server)
        .current_dir(&project);
    proxy.env("HOME", scratch.path()).env("RUST_BACKTRACE", "0");
    proxy
        .env_remove("LOG_MCP_RELOAD")
        .env_remove("LOG_MCP_RELOAD_FILE");
    let client = &mut Client::connect(&mut proxy)?;
    greet(client, "ada", &["Hello, Ada!"])?;

    println!("\n1. Edit it. The very next call runs the new code.");
    edit(&source, "Hello, {name}", "Bonjour, {name}")?;
    greet(client, "ada", &["Bonjour, Ada!", "reloaded"])?;

    println!("\n2. Break it. The old code answers, and says why.");
    edit(&source, "Bonjour, {name}", "Ciao, {nom}")?;
    greet(client, "ada", &["Bonjour, Ada!", "older code", "`nom`"])?;

    println!("\n3. Crash it. The call gets the cause, and the server comes back.");
    greet(client, "", &["logMcpRestarted", "no name was given"])?;
    greet(client, "ada", &["Bonjour, Ada!", "restarted"])?;

    println!("\n4. Fix it.");
    edit(&source, "Ciao, {nom}", "Ciao, {name}")?;
    greet(client, "ada", &["Ciao, Ada!", "reloaded"])?;

    ensure!(
        client.hang_up()?.success(),
        "the proxy did not exit cleanly"
    );
    println!("\nThe client connected once, and every call was answered.");
    Ok(ExitCode::SUCCESS)
}

fn edit(source: &Path, old: &str, new: &str) -> Result<()> {
    println!("   server.rs: {old:?} -> {new:?}");
    Ok(fs::write(
        source,
        fs::read_to_string(source)?.replace(old, new),
    )?)
}

fn greet(client: &mut Client, who: &str, promised: &[&str]) -> Result<()> {
    println!("   > greet({who:?})");
    let answer = client.call("greet", json!({"who": who}))?;
    for line in answer.lines().filter(|line| !line.is_empty()) {
        println!("   < {line}");
    }
    for words in promised {
        ensure!(
            answer.contains(words),
            "the answer should have said {words:?}"
        );
    }
    Ok(())
}
