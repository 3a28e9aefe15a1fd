//! Save to answer for servers on the official SDKs, whose runtimes load the preload.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::contender::proxy;
use super::project::{Project, Projects};
use super::report::{Report, Samples, table};
use super::session::{Session, Transport};
use super::speed::SETTLE;

const TURNS: usize = 15;
const CALL: &str = r#"{"name":"version","arguments":{}}"#;

pub fn save_to_answer(_: &Projects, report: &mut Report) -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let sdks = root.join("target/peers/sdks");
    table(
        "Save to answer on the official SDKs",
        "Server | Cold start, ms | Save to answer, ms | With --no-preload, ms",
    );
    if !sdks.join("pins").exists() {
        println!("| not measured: `tests/peers/run` installs the SDKs | | | |");
        return Ok(());
    }
    let servers = [
        ("Python SDK", sdks.join("py2/bin/python"), "py2.py"),
        ("TypeScript SDK", node()?, "ts1.mjs"),
    ];
    for (name, runtime, script) in servers {
        let source = fs::read_to_string(root.join("tests/peers/servers").join(script))?;
        let command = [runtime.to_str().context("the path is not UTF-8")?, script];
        let [cold, default, plain] = measure(&command, &source, &sdks)?.map(|it| it.median_ms());
        println!("| {name} | {cold:.0} | {default:.0} | {plain:.0} |");
        let limit = (cold * 0.1).max(15.0).round();
        report.at_most(
            format!("Save to answer, over a cold start: {name}"),
            default - cold,
            limit,
            "ms",
        );
    }
    Ok(())
}

/// The times from a start to an answer, and from a save to an answer with and without the preload.
fn measure(command: &[&str; 2], source: &str, sdks: &Path) -> Result<[Samples; 3]> {
    let save = |project: &Project, version: &str| {
        let text = source.replace("\"v0\"", &format!("\"{version}\""));
        fs::write(project.root.join(command[1]), text)
    };
    let new_project = || -> Result<Project> {
        let project = Project::new(20, 0)?;
        symlink(sdks.join("node_modules"), project.root.join("node_modules"))?;
        save(&project, "v0")?;
        Ok(project)
    };
    let direct = new_project()?;
    let mut proxies = Vec::new();
    for front in [&[proxy(), "--"][..], &[proxy(), "--no-preload", "--"]] {
        let project = new_project()?;
        let session = Session::open(&[front, command].concat(), &project, Transport::Pipes)?;
        proxies.push((session, project));
    }
    let mut times: [Samples; 3] = Default::default();
    for turn in 1..=TURNS {
        sleep(SETTLE);
        let began = Instant::now();
        let mut session = Session::open(command, &direct, Transport::Pipes)?;
        session.call(CALL)?;
        times[0].push(began.elapsed());
        drop(session);
        for ((session, project), times) in proxies.iter_mut().zip(&mut times[1..]) {
            sleep(SETTLE);
            let (version, began) = (format!("turn{turn}"), Instant::now());
            save(project, &version)?;
            let answer = session.call(CALL)?;
            times.push(began.elapsed());
            ensure!(
                answer.contains(&format!("\"{version}\"")),
                "old code answered: {answer}"
            );
        }
    }
    Ok(times)
}

/// The real Node: a project's own `PATH` has the benchmark's stand-in first.
fn node() -> Result<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&folders).map(|folder| folder.join("node"));
    candidates
        .find(|path| path.is_file())
        .context("node is not on PATH")
}
