//! Replays recorded starts of real dev servers against a simulated clock and socket.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Checks, HttpReply, Step, Verdict, Wait};
use crate::devserver::config::Process;
use crate::devserver::log::{Source, Splitter};
use crate::devserver::run::State;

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
    fn checks(&self) -> Checks {
        let project = tempfile::tempdir().unwrap();
        let package = json!({"scripts": {"dev": self.npm_script}});
        fs::write(project.path().join("package.json"), package.to_string()).unwrap();
        fs::write(
            project.path().join("app.py"),
            "app = Flask(__name__)\napp.run()",
        )
        .unwrap();
        let mut words = shlex::split(&self.command).unwrap();
        Checks::of(&Process {
            command: words.remove(0),
            args: words,
            cwd: project.path().to_owned(),
            ..Process::default()
        })
    }

    /// The run's socket and its HTTP status, from the time at which the recorded request was answered.
    fn served(&self, ms: u64) -> Option<(SocketAddr, u16)> {
        let status = self.request["result"].as_u64()?.try_into().unwrap();
        let answered = self.request["sentMs"].as_u64()? + self.request["tookMs"].as_u64()?;
        let url = self.url.as_deref().unwrap_or("http://127.0.0.1:8080");
        let port = url
            .trim_end_matches('/')
            .rsplit(':')
            .next()?
            .parse()
            .unwrap();
        (ms >= answered.max(self.listen_seen_ms?))
            .then(|| ((Ipv4Addr::LOCALHOST, port).into(), status))
    }

    /// The verdict, or `None` for an exit, and the state at that moment.
    fn replay(&self) -> (Option<Verdict>, State) {
        let start = Instant::now();
        let mut state = State::new(self.checks(), start, 0);
        let wait = Wait::new(&state.evidence, None, start);
        let (mut stdout, mut stderr) = (Splitter::default(), Splitter::default());
        for ms in 0..60_000 {
            let now = start + Duration::from_millis(ms);
            for (_, stream, text) in self.output.iter().filter(|(at, ..)| *at == ms) {
                let (splitter, source) = match &**stream {
                    "stdout" => (&mut stdout, Source::Stdout),
                    _ => (&mut stderr, Source::Stderr),
                };
                splitter.feed(text.as_bytes(), &mut |piece| state.take(source, piece, now));
            }
            if self.exit_ms == Some(ms) && self.exit_code != Some(0) {
                return (None, state);
            }
            let evidence = &mut state.evidence;
            match (wait.step(evidence, now), self.served(ms)) {
                (Step::Done(verdict), _) => return (Some(verdict), state),
                (Step::Probe, Some((socket, status))) => {
                    let targets = evidence
                        .addresses
                        .targets(&[socket], None, &evidence.checks);
                    evidence.record(Answer {
                        asked: now,
                        answered: now,
                        url: Some(targets[0].url()),
                        http: Some(HttpReply {
                            status,
                            path: "/".to_owned(),
                        }),
                        socket_id: 0,
                        digest: 0,
                    });
                }
                _ => {}
            }
        }
        panic!("{}: no verdict", self.id);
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
        let (id, (verdict, state)) = (&capture.id, capture.replay());
        let expected = match (&*capture.outcome, capture.exit_code) {
            ("ready", _) => Some(Verdict::Ready),
            (_, None) => Some(Verdict::Failed),
            (_, Some(_)) => None,
        };
        assert_eq!(verdict, expected, "{id}");
        if let Some(url) = &capture.url {
            let found = state
                .evidence
                .answer
                .as_ref()
                .unwrap()
                .url
                .as_ref()
                .unwrap();
            assert_eq!(
                found.trim_end_matches('/'),
                url.trim_end_matches('/'),
                "{id}"
            );
        }
        if let Some(error) = &capture.error_line {
            let logs = state.log.tail_with_errors(0, state.evidence.culprit());
            assert!(
                logs.iter().any(|line| line.ends_with(error)),
                "{id}: {logs:#?}"
            );
        }
    }
}
