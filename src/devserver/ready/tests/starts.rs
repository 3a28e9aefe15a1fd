//! Replays recorded starts of real dev servers against a simulated clock and socket.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::simulation::Simulation;
use crate::devserver::config::ProcessSpec;
use crate::devserver::log::{Chunk, Splitter};
use crate::devserver::ready::Ruling;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Capture {
    id: String,
    command: String,
    npm_script: Option<String>,
    output: Vec<(u64, String, String)>,
    listen_seen_ms: Option<u64>,
    #[serde(default)]
    request: Value,
    exit_ms: Option<u64>,
    exit_code: Option<i32>,
    outcome: String,
    url: Option<String>,
    error_line: Option<String>,
}

impl Capture {
    fn start(&self) -> Simulation {
        let project = tempfile::tempdir().unwrap();
        let package = json!({"scripts": {"dev": self.npm_script}});
        fs::write(project.path().join("package.json"), package.to_string()).unwrap();
        fs::write(
            project.path().join("app.py"),
            "app = Flask(__name__)\napp.run()",
        )
        .unwrap();
        let mut words = shlex::split(&self.command).unwrap();
        Simulation::new(&ProcessSpec {
            command: words.remove(0),
            args: words,
            cwd: project.path().to_owned(),
            ..ProcessSpec::default()
        })
    }

    /// The steps of a simulation, with the time of each in milliseconds.
    fn steps(&self) -> Vec<(u64, String)> {
        let mut steps = vec![(0, "http hang".to_owned()), (0, "restart".to_owned())];
        let mut splitters = [Splitter::default(), Splitter::default()];
        for (time, stream, text) in &self.output {
            splitters[usize::from(stream == "stderr")].feed(text.as_bytes(), &mut |piece| {
                if let Chunk::Line(line) = piece {
                    steps.push((*time, format!("| {line}")));
                }
            });
        }
        let url = self.url.as_deref().unwrap_or("http://127.0.0.1:8080");
        let port = url.trim_end_matches('/').rsplit(':').next().unwrap();
        steps.extend(
            self.listen_seen_ms
                .map(|time| (time, format!("listen {port} 1"))),
        );
        if let Some(status) = self.request["result"].as_u64() {
            let times = ["sentMs", "tookMs"].map(|key| self.request[key].as_u64().unwrap());
            steps.push((times.iter().sum(), format!("http {status}")));
        }
        steps.sort_by_key(|(time, _)| *time);
        steps
    }

    /// Plays it until the restart is answered, or the command exits with an error.
    fn replay(&self) -> Simulation {
        let mut simulation = self.start();
        let mut steps = self.steps().into_iter().peekable();
        let has_failed = self.exit_code.is_some_and(|code| code != 0);
        let end = if has_failed {
            self.exit_ms.unwrap() + 10
        } else {
            60_000
        };
        for time in (0..=end).step_by(10) {
            while let Some((_, step)) = steps.next_if(|(due, _)| *due <= time) {
                simulation.step(&step).unwrap();
            }
            simulation.step("+10").unwrap();
            if simulation.has_reply() {
                if simulation.step("= timeout").is_err() {
                    break;
                }
                simulation.step("wait").unwrap();
            }
        }
        simulation
    }
}

#[test]
fn every_recorded_start_is_judged_rightly() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/captures");
    let files = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let captures: Vec<Capture> = files
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "json")
        })
        .flat_map(|path| serde_json::from_slice::<Vec<_>>(&fs::read(path).unwrap()).unwrap())
        .collect();
    assert_eq!(captures.len(), 47);
    for capture in captures {
        let (id, simulation) = (&capture.id, capture.replay());
        let judge = &simulation.judge;
        match (&*capture.outcome, capture.exit_code, &judge.verdict) {
            ("ready", _, Ruling::Ready) | ("failed", _, Ruling::Failed(_)) => {}
            ("failed", Some(_), Ruling::Pending(_)) => {}
            (outcome, _, verdict) => panic!("{id}: {verdict:?}, where it {outcome}"),
        }
        if let Some(url) = &capture.url {
            let found = judge.address().1.unwrap();
            assert_eq!(
                found.trim_end_matches('/'),
                url.trim_end_matches('/'),
                "{id}"
            );
        }
        if let Some(error) = &capture.error_line {
            let logs = judge.log.tail_with_errors(0, judge.last_error());
            assert!(
                logs.iter().any(|line| line.ends_with(error)),
                "{id}: {logs:#?}"
            );
        }
    }
}
