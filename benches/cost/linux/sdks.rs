//! Save to answer for servers on real SDKs: cold, by default, with `--no-warm`, and with other reloaders.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::contender::proxy;
use super::project::{Project, Projects};
use super::report::{Report, Samples, table};
use super::session::{Session, Transport};
use super::speed::SETTLE;
use super::usage;

const TURNS: usize = 5;
const CALL: &str = r#"{"name":"version","arguments":{}}"#;
const PATIENCE: Duration = Duration::from_secs(20);

/// The compiler that most projects have pinned. Release 7 is several times as fast.
const TSC: &str = "target/peers/typescript/node_modules/typescript/bin/tsc";
const TSC_FLAGS: &str =
    "src/index.ts --outDir dist --module nodenext --target es2022 --skipLibCheck";

const FASTMCP: &str = r#"
from fastmcp import FastMCP
server = FastMCP("bench")
@server.tool
def version() -> str:
    return "v0"
if __name__ == "__main__":
    server.run(show_banner=False)
"#;

/// A server that reads this has to wait for the old one's exit.
const READS_CONFIG: &str = "\nopen('config.json').read()\nserver.run()";

struct Server {
    name: &'static str,
    runtime: PathBuf,
    script: &'static str,
    source: String,
    /// Another reloader: a program beside the runtime, and its arguments.
    peer: &'static [&'static str],
    /// The most that a save may take by default, as a share of a cold start.
    target: f64,
}

#[derive(Default)]
struct Figures {
    cold: Samples,
    default: Samples,
    no_warm: Samples,
    peer: Samples,
    spare_memory: f64,
}

pub fn save_to_answer(_: &Projects, report: &mut Report) -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    table(
        "Save to answer on real SDKs",
        "Server | Cold start, ms | Default, ms | --no-warm, ms | Spare, MiB | Other reloader, ms",
    );
    let modules = root.join("target/peers/sdks/node_modules");
    for server in servers(root)? {
        let name = server.name;
        if !server.runtime.exists() || !modules.exists() {
            println!("| {name} | not installed: see docs/performance.md | | | | |");
            continue;
        }
        let figures = server.measure(&modules)?;
        let [cold, default, no_warm, peer] =
            [figures.cold, figures.default, figures.no_warm, figures.peer].map(|it| it.median_ms());
        let memory = figures.spare_memory;
        let other = server.peer.first().map(|it| format!("{peer:.0} ({it})"));
        let other = other.unwrap_or_default();
        println!("| {name} | {cold:.0} | {default:.0} | {no_warm:.0} | {memory:.0} | {other} |");

        let figure = format!("Save to answer, over a cold start: {name}");
        report.at_most(figure, default / cold, server.target, "x");
        let figure = format!("With --no-warm, over a cold start: {name}");
        report.at_most(figure, no_warm / cold, 1.15, "x");
        if let Some(other) = server.peer.first() {
            let figure = format!("Save to answer, over {other}'s");
            report.at_most(figure, default / peer, 1.0, "x");
        }
    }
    if modules.exists() {
        typescript_sources(root, &modules, report)?;
    }
    Ok(())
}

/// A project that `tsc` builds to `dist/`, with the command that `init --sources` gives it.
fn typescript_sources(root: &Path, modules: &Path, report: &mut Report) -> Result<()> {
    let server = Server {
        name: "TypeScript SDK, after init --sources",
        runtime: node()?,
        script: "src/index.ts",
        source: fs::read_to_string(root.join("tests/peers/servers/ts1.mjs"))?
            .replace("(text) =>", "(text: any): any =>"),
        peer: &[],
        target: 0.1,
    };
    let (built, sources) = (server.new_project(modules)?, server.new_project(modules)?);
    let (node, tsc) = (text(&server.runtime)?, root.join(TSC));
    if !tsc.exists() {
        println!(
            "| {} | not installed: see docs/performance.md | | | | |",
            server.name
        );
        return Ok(());
    }
    let command = [proxy(), "--", node, "--import", "tsx", server.script];
    let mut default = (
        Session::open(&command, &sources, Transport::Pipes)?,
        sources,
    );
    server.first_answer(&mut default, "first")?;
    let mut figures = Figures::default();
    for turn in 1..=TURNS {
        ready_spare(&default)?;
        let began = Instant::now();
        let mut build = Command::new(node);
        build
            .arg(&tsc)
            .args(TSC_FLAGS.split(' '))
            .current_dir(&built.root)
            .output()?;
        Session::open(&[node, "dist/index.js"], &built, Transport::Pipes)?.call(CALL)?;
        figures.cold.push(began.elapsed());
        figures
            .default
            .push(server.first_answer(&mut default, &format!("turn{turn}"))?);
    }
    let (name, [cold, default]) = (
        server.name,
        [figures.cold, figures.default].map(|it| it.median_ms()),
    );
    println!("| {name} | {cold:.0} with its build | {default:.0} | | | |");
    report.at_most(
        format!("Save to answer, over a build and start: {name}"),
        default / cold,
        server.target,
        "x",
    );
    Ok(())
}

fn servers(root: &Path) -> Result<[Server; 5]> {
    let read = |name| fs::read_to_string(root.join("tests/peers/servers").join(name));
    let python = |name, environment: &str, source, peer| Server {
        name,
        runtime: root.join(format!("target/peers/{environment}/bin/python")),
        script: "server.py",
        source,
        peer,
        target: 0.05,
    };
    let (sdk, hmr) = (read("py2.py")?, &["mcp-hmr", "server.py:server"]);
    let reload = &["fastmcp", "run", "server.py", "--reload", "--no-banner"];
    Ok([
        python("Python SDK", "sdks/py2", sdk.clone(), &[]),
        Server {
            target: 0.3,
            ..python(
                "Python SDK with a config file",
                "sdks/py2",
                sdk.replace("\nserver.run()", READS_CONFIG),
                &[],
            )
        },
        python("FastMCP 2", "mcp-hmr", FASTMCP.to_owned(), hmr),
        python("FastMCP 4", "fastmcp", FASTMCP.to_owned(), reload),
        Server {
            name: "TypeScript SDK",
            runtime: node()?,
            script: "server.mjs",
            source: read("ts1.mjs")?,
            peer: &[],
            target: 0.2,
        },
    ])
}

impl Server {
    /// The contenders take turns, so that a busy moment falls on all of them.
    fn measure(&self, modules: &Path) -> Result<Figures> {
        let command = [text(&self.runtime)?, self.script];
        let open = |words: &[&str]| -> Result<_> {
            let project = self.new_project(modules)?;
            Ok((Session::open(words, &project, Transport::Pipes)?, project))
        };
        let direct = self.new_project(modules)?;
        let mut default = open(&[&[proxy(), "--"][..], &command].concat())?;
        let mut no_warm = open(&[&[proxy(), "--no-warm", "--"][..], &command].concat())?;
        let mut peer = None;
        if !self.peer.is_empty() {
            // `fastmcp run --reload` looks for itself on PATH.
            let path = format!("PATH={}", text(&self.runtime.with_file_name(""))?);
            peer = Some(open(&[&["env", &path], self.peer].concat())?);
        }
        // The first save of a session is cold.
        self.first_answer(&mut default, "first")?;
        let mut figures = Figures::default();
        for turn in 1..=TURNS {
            let version = format!("turn{turn}");
            figures.spare_memory = usage::memory_of(ready_spare(&default)?)?;

            sleep(SETTLE);
            let began = Instant::now();
            let mut session = Session::open(&command, &direct, Transport::Pipes)?;
            session.call(CALL)?;
            figures.cold.push(began.elapsed());
            drop(session);

            figures
                .no_warm
                .push(self.first_answer(&mut no_warm, &version)?);
            if let Some(peer) = &mut peer {
                figures.peer.push(self.first_new_answer(peer, &version)?);
            }
            figures
                .default
                .push(self.first_answer(&mut default, &version)?);
        }
        Ok(figures)
    }

    fn new_project(&self, modules: &Path) -> Result<Project> {
        let project = Project::new(20, 0)?;
        symlink(modules, project.root.join("node_modules"))?;
        // FastMCP would otherwise ask PyPI for a newer release at each start.
        fs::write(project.root.join(".env"), "FASTMCP_CHECK_FOR_UPDATES=off\n")?;
        fs::write(project.root.join("config.json"), "{}")?;
        fs::write(project.root.join("package.json"), r#"{"type": "module"}"#)?;
        fs::create_dir_all(project.root.join("src"))?;
        self.save(&project, "v0")?;
        Ok(project)
    }

    fn save(&self, project: &Project, version: &str) -> Result<()> {
        let source = self.source.replace("\"v0\"", &format!("\"{version}\""));
        Ok(fs::write(project.root.join(self.script), source)?)
    }

    fn first_answer(
        &self,
        (session, project): &mut (Session, Project),
        version: &str,
    ) -> Result<Duration> {
        sleep(SETTLE);
        let began = Instant::now();
        self.save(project, version)?;
        let answer = session.call(CALL)?;
        ensure!(
            answer.contains(&format!("\"{version}\"")),
            "old code answered: {answer}"
        );
        Ok(began.elapsed())
    }

    /// Other reloaders answer from old code at first, or lose the call, so they are asked again.
    fn first_new_answer(
        &self,
        (session, project): &mut (Session, Project),
        version: &str,
    ) -> Result<Duration> {
        sleep(SETTLE);
        let began = Instant::now();
        self.save(project, version)?;
        session.call_until(CALL, version, began + PATIENCE)?;
        let took = began.elapsed();
        ensure!(took < PATIENCE, "the saved code never answered");
        session.skip_late_answers()?;
        Ok(took)
    }
}

/// Waits until the proxy's spare has done its imports, and returns its pid.
fn ready_spare((session, project): &(Session, Project)) -> Result<u32> {
    let file = project
        .state_root()
        .join(format!("{}/reload.json", session.pid()));
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        sleep(SETTLE);
        let state: Value = serde_json::from_slice(&fs::read(&file)?)?;
        if let (Some("ready"), Some(pid)) =
            (state["spare"].as_str(), state["sparePids"][0].as_u64())
        {
            return Ok(pid.try_into()?);
        }
    }
    bail!("the spare never became ready")
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().context("the path is not UTF-8")
}

/// The real Node: a project's own `PATH` has the benchmark's stand-in first.
fn node() -> Result<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&folders).map(|folder| folder.join("node"));
    candidates
        .find(|path| path.is_file())
        .context("node is not on PATH")
}
