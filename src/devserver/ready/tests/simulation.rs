//! Plays a script against a judge, as its driver would, and checks what a caller is told.
//!
//! Each line of a script is one step.
//!
//! | Step | Means |
//! |---|---|
//! | `\| TEXT`, `type TEXT` | The run prints a line, or text with no newline |
//! | `+MS` | Time passes |
//! | `spawn PID`, `exit PID` | A process comes or goes, and with the last holder so does a socket |
//! | `listen PORT PID...`, `close PORT` | A socket opens, or gains holders; or it closes |
//! | `http STATUS [DIGEST]`, `http hang` | How requests are answered from now on |
//! | `edit` | A file is saved |
//! | `restart`, `wait`, `rebuild` | A call begins; `rebuild` passes the cursor of the last reply |
//! | `= WORDS` | That call, unanswered so far, is answered with these words |
//! | `is WORDS` | The verdict has these words |

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use crate::devserver::config::{Process, Readiness};
use crate::devserver::log::{Log, Piece, Source};
use crate::devserver::ready::{
    Answer, Checks, Edit, Goal, HttpReply, Request, Snapshot, Step, Verdict, Wait,
};
use crate::devserver::run::State;
use crate::devserver::sentences;
use crate::process::sockets::Listener;

const TICK: Duration = Duration::from_millis(10);

pub(super) struct Simulation {
    state: State,
    now: Instant,
    system: Snapshot,
    sockets_opened: u64,
    /// The status and digest with which requests are answered.
    http: Option<(u16, u64)>,
    requests: Vec<Request>,
    edit: Option<Edit>,
    wait: Option<Wait>,
    reply: Option<String>,
    cursor: u64,
}

impl Simulation {
    pub(super) fn new(process: &Process) -> Self {
        let now = Instant::now();
        let mut log = Log::starting_at(0);
        log.push(Source::System, "Started");
        Self {
            cursor: log.cursor(),
            state: State::new(Checks::of(process), now, log),
            now,
            system: Snapshot {
                pids: vec![1],
                listeners: Vec::new(),
            },
            sockets_opened: 0,
            http: Some((200, 0)),
            requests: Vec::new(),
            edit: None,
            wait: None,
            reply: None,
        }
    }

    /// Plays `script` for `command`.
    #[track_caller]
    pub(super) fn play(command: &str, readiness: Readiness, script: &str) -> Self {
        let mut simulation = Self::new(&Process {
            command: command.to_owned(),
            in_shell: true,
            readiness,
            ..Process::default()
        });
        let steps = script.lines().map(str::trim_start).enumerate();
        for (index, step) in steps.filter(|(_, step)| !step.is_empty() && !step.starts_with('#')) {
            if let Err(error) = simulation.step(step) {
                panic!("{command}, line {}, {step:?}: {error}", index + 1);
            }
        }
        simulation
    }

    pub(super) fn step(&mut self, step: &str) -> Result<(), String> {
        let (verb, rest) = step.split_once(' ').unwrap_or((step, ""));
        let numbers = Vec::from_iter(rest.split(' ').filter_map(|word| word.parse::<u32>().ok()));
        if let Some(reply) = &self.reply
            && verb != "="
        {
            return Err(format!("the call was already answered: {reply}"));
        }
        let Snapshot { pids, listeners } = &mut self.system;
        match verb {
            "|" => self.print(Piece::Line(rest)),
            "type" => self.print(Piece::Fragment(rest)),
            "spawn" => pids.extend(numbers),
            "exit" => {
                pids.retain(|pid| !numbers.contains(pid));
                listeners.retain_mut(|listener| {
                    listener.holders.retain(|pid| pids.contains(pid));
                    !listener.holders.is_empty()
                });
            }
            "listen" => self.listen(numbers[0].try_into().unwrap(), &numbers[1..]),
            "close" => listeners.retain(|it| u32::from(it.address.port()) != numbers[0]),
            "http" => {
                let digest = numbers.last().copied().unwrap_or_default().into();
                self.http = numbers
                    .first()
                    .map(|&status| (status.try_into().unwrap(), digest));
            }
            "edit" => {
                self.tick();
                self.edit = Some(Edit {
                    file: "app".into(),
                    time: self.now,
                });
            }
            "restart" => self.begin(Goal::Start),
            "wait" => self.begin(Goal::Verdict),
            "rebuild" => self.begin(Goal::Rebuild(self.cursor)),
            "=" => return expect(&self.await_reply(), rest),
            "is" => {
                self.state.take_snapshot(&self.system, self.now);
                return expect(&self.describe(), rest);
            }
            _ => {
                let end =
                    self.now + Duration::from_millis(verb.parse().map_err(|_| "unknown step")?);
                while self.now < end {
                    self.tick();
                }
            }
        }
        Ok(())
    }

    pub(super) fn state(&self) -> &State {
        &self.state
    }

    pub(super) fn has_reply(&self) -> bool {
        self.reply.is_some()
    }

    fn print(&mut self, piece: Piece<'_>) {
        self.state.take_output(Source::Stdout, piece, self.now);
        self.state.conclude(self.now);
    }

    fn listen(&mut self, port: u16, holders: &[u32]) {
        let listeners = &mut self.system.listeners;
        match listeners
            .iter_mut()
            .find(|listener| listener.address.port() == port)
        {
            Some(listener) => listener.holders.extend(holders),
            None => {
                self.sockets_opened += 1;
                listeners.push(Listener {
                    address: (Ipv4Addr::LOCALHOST, port).into(),
                    id: self.sockets_opened,
                    holders: holders.to_vec(),
                });
            }
        }
    }

    fn begin(&mut self, goal: Goal) {
        let mut wait = Wait::new(goal, self.edit.clone(), None, self.now);
        wait.begin(&mut self.state.judge, None);
        self.wait = Some(wait);
    }

    fn await_reply(&mut self) -> String {
        let began = self.now;
        while self.wait.is_some() {
            self.tick();
        }
        let reply = self.reply.take().unwrap_or_default();
        let pace = if self.now - began <= Duration::from_millis(100) {
            "at once"
        } else {
            "later"
        };
        format!("{reply}, {pace}")
    }

    fn tick(&mut self) {
        self.now += TICK;
        let (state, now) = (&mut self.state, self.now);
        if let Some((status, digest)) = self.http {
            for request in self.requests.drain(..) {
                let path = request.path.clone();
                let is_up = self
                    .system
                    .listeners
                    .iter()
                    .any(|it| it.address == request.socket);
                let reply = HttpReply { status, path };
                state.take_answer(&request, is_up.then_some(Answer { reply, digest }), now);
            }
        }
        let has_lost_process = state
            .evidence()
            .pids()
            .any(|pid| !self.system.pids.contains(&pid));
        if self.wait.is_some() || has_lost_process || now >= state.judge.next_snapshot() {
            state.take_snapshot(&self.system, now);
        }
        let step = self
            .wait
            .as_mut()
            .map(|wait| wait.step(&mut state.judge, now));
        self.requests.extend(state.judge.begin_requests(now));
        self.reply = match step {
            None | Some(Step::Pause) => return,
            Some(Step::Answer) => Some(self.describe()),
            Some(Step::Unjudged) => Some("unjudged".to_owned()),
            Some(Step::TimedOut) => Some("timeout".to_owned()),
        };
        (self.wait, self.cursor) = (None, self.state.log.cursor());
    }

    fn describe(&self) -> String {
        let evidence = self.state.evidence();
        match self.state.judge.verdict() {
            Verdict::Pending(pending) => format!("pending {pending:?}"),
            Verdict::Unjudged => "unjudged".to_owned(),
            Verdict::Ready => format!(
                "ready on {:?} {:?}",
                evidence.served_ports(),
                evidence.caveats()
            ),
            Verdict::Failed(failure) => format!("failed: {}", sentences::failure(failure)),
        }
    }
}

/// `words` are pieces of `found`, separated by ` ... `.
fn expect(found: &str, words: &str) -> Result<(), String> {
    let mut pieces = words.split(" ... ");
    let starts_well = pieces.next().is_some_and(|first| found.starts_with(first));
    if starts_well && pieces.all(|piece| found.contains(piece)) {
        Ok(())
    } else {
        Err(format!("found {found:?}"))
    }
}
