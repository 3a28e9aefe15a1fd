//! Picks the sections to run. This one executable is also the server.

mod contender;
mod footprint;
mod growth;
mod http;
mod project;
mod report;
mod sdks;
mod server;
mod session;
mod speed;
mod usage;

use std::env;

use anyhow::{Result, ensure};

use project::Projects;
use report::Report;

type Section = fn(&Projects, &mut Report) -> Result<()>;

const SECTIONS: [(&str, Section); 8] = [
    ("round-trip", speed::round_trip),
    ("big-tree", speed::round_trip_in_big_tree),
    ("http", http::round_trip),
    ("connect", speed::connect),
    ("save", sdks::save_to_answer),
    ("memory", footprint::memory),
    ("growth", growth::tenfold),
    ("idle", footprint::idle),
];

pub fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.first().map(String::as_str) {
        Some(server::SCRIPT) if args.iter().any(|arg| arg == http::FLAG) => http::serve(),
        Some(server::SCRIPT) => server::serve(),
        _ if args.iter().any(|arg| arg == "--bench") => measure(&args),
        // `cargo test --all-targets` runs this too.
        _ => Ok(()),
    }
}

fn measure(args: &[String]) -> Result<()> {
    let filters: Vec<_> = args.iter().filter(|arg| !arg.starts_with('-')).collect();
    let is_wanted =
        |name: &str| filters.is_empty() || filters.iter().any(|part| name.contains(*part));
    let names = SECTIONS.map(|(name, _)| name);
    ensure!(
        names.into_iter().any(is_wanted),
        "no such section; there are {}",
        names.join(", ")
    );

    contender::build_proxy()?;
    let (projects, mut report) = (Projects::new()?, Report::default());
    for (_, section) in SECTIONS.into_iter().filter(|(name, _)| is_wanted(name)) {
        section(&projects, &mut report)?;
    }
    report.finish();
    Ok(())
}
