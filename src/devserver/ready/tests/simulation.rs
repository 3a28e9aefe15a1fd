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
//! | `echo TEXT` | From now on, each request makes the run print this line |
//! | `busy`, `idle` | From now on, the run uses the CPU, or does not |
//! | `edit` | A file is saved |
//! | `restart`, `wait`, `rebuild` | A call begins; `rebuild` passes the cursor of the last reply |
//! | `= WORDS` | That call, unanswered so far, is answered with these words |
//! | `due WORDS` | That call, unanswered so far, is answered so within 3 s, while the script goes on |
//! | `end` | The command exits, which answers any call |
//! | `is WORDS` | The verdict has these words |

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use crate::devserver::config::{ProcessSpec, Ready};
use crate::devserver::log::{Chunk, Log, LogSource};
use crate::devserver::ready::{
    Checks, Digest, Goal, HttpReply, Judge, LatestEdit, PageRequest, Ruling, RunSnapshot, Wait,
};

use crate::devserver::sentences;
use crate::process::sockets::Listener;

const TICK: Duration = Duration::from_millis(10);

pub(super) struct Simulation {
    pub(super) judge: Judge,
    now: Instant,
    system: RunSnapshot,
    sockets_opened: u64,
    /// The status and digest with which requests are answered.
    http: Option<(u16, u64)>,
    requests: Vec<PageRequest>,
    echo: Option<String>,
    is_busy: bool,
    /// What the call is to be answered with, and by when.
    due: Option<(String, Instant)>,
    edit: Option<LatestEdit>,
    searched: Instant,
    wait: Option<Wait>,
    reply: Option<String>,
    cursor: u64,
}

impl Simulation {
    pub(super) fn new(process: &ProcessSpec) -> Self {
        let now = Instant::now();
        let mut log = Log::starting_at(0);
        log.push(LogSource::System, "Started");
        Self {
            cursor: log.cursor,
            judge: Judge::new(Checks::of(process), log, now),
            now,
            system: RunSnapshot {
                pids: vec![1],
                ..RunSnapshot::default()
            },
            sockets_opened: 0,
            http: Some((200, 0)),
            requests: Vec::new(),
            echo: None,
            is_busy: false,
            due: None,
            edit: None,
            searched: now,
            wait: None,
            reply: None,
        }
    }

    /// Plays `script` for `command`.
    #[track_caller]
    pub(super) fn play(command: &str, ready: Option<Ready>, script: &str) -> Self {
        match Self::try_play(command, ready, script) {
            Ok(simulation) => simulation,
            Err(error) => panic!("{command}, {error}"),
        }
    }

    pub(super) fn try_play(
        command: &str,
        ready: Option<Ready>,
        script: &str,
    ) -> Result<Self, String> {
        let mut simulation = Self::new(&ProcessSpec {
            command: command.to_owned(),
            in_shell: true,
            ready,
            ..ProcessSpec::default()
        });
        let steps = script.lines().map(str::trim_start).enumerate();
        for (index, step) in steps.filter(|(_, step)| !step.is_empty() && !step.starts_with('#')) {
            let in_context = |error| format!("line {}, {step:?}: {error}", index + 1);
            simulation.step(step).map_err(in_context)?;
        }
        Ok(simulation)
    }

    pub(super) fn step(&mut self, step: &str) -> Result<(), String> {
        let (verb, rest) = step.split_once(' ').unwrap_or((step, ""));
        let numbers = Vec::from_iter(rest.split(' ').filter_map(|word| word.parse::<u32>().ok()));
        if let Some((words, deadline)) = &self.due {
            if let Some(reply) = self.reply.take() {
                expect(&reply, words)?;
                self.due = None;
            } else if self.now > *deadline {
                return Err(format!("no answer in time, but {}", self.describe()));
            }
        }
        if let Some(reply) = &self.reply
            && verb != "="
        {
            return Err(format!("the call was already answered: {reply}"));
        }
        let RunSnapshot {
            pids, listeners, ..
        } = &mut self.system;
        match verb {
            "|" => self.print(Chunk::Line(rest)),
            "type" => self.print(Chunk::Fragment(rest)),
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
            "echo" => self.echo = Some(rest.to_owned()),
            "busy" | "idle" => self.is_busy = verb == "busy",
            "due" => self.due = Some((rest.to_owned(), self.now + Duration::from_secs(3))),
            "end" => {
                let cause = self.judge.final_error().map(|it| self.judge.log.quote(it));
                return expect(&format!("failed: {}", cause.ok_or("no cause")?), rest);
            }
            "edit" => {
                self.tick();
                self.edit = Some(LatestEdit {
                    file: "app".into(),
                    time: self.now,
                });
            }
            "restart" => self.begin(Goal::Start),
            "wait" => self.begin(Goal::Verdict),
            "rebuild" => self.begin(Goal::Rebuild(self.cursor)),
            "=" => return expect(&self.await_reply(), rest),
            "is" => {
                self.judge.take_snapshot(&self.system, self.now);
                self.judge.conclude(self.now);
                return expect(&self.describe(), rest);
            }
            _ => {
                let end =
                    self.now + Duration::from_millis(verb.parse().map_err(|_| "unknown step")?);
                while self.now < end {
                    self.tick();
                    if self.due.is_some() {
                        self.step("+0")?;
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn has_reply(&self) -> bool {
        self.reply.is_some()
    }

    fn print(&mut self, piece: Chunk<'_>) {
        self.judge.take_output(LogSource::Stdout, piece, self.now);
        self.judge.conclude(self.now);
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
        let (judge, edit) = (&mut self.judge, self.edit.clone());
        self.wait = Some(Wait::begin(judge, goal, edit, None, None, self.now));
        self.judge.conclude(self.now);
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
        self.system.cpu += TICK * u32::from(self.is_busy);
        let (judge, now) = (&mut self.judge, self.now);
        if now >= self.searched + Duration::from_secs(1) && judge.suspects_edit_since(self.searched)
        {
            self.searched = now;
            self.edit
                .iter()
                .for_each(|edit| judge.take_edit(edit.time, now));
        }
        if let Some((status, digest)) = self.http {
            for request in self.requests.drain(..) {
                let path = request.path.clone();
                let is_up = self
                    .system
                    .listeners
                    .iter()
                    .any(|it| it.address == request.socket);
                let reply = HttpReply {
                    status,
                    path,
                    digest: Digest {
                        whole: Some(digest),
                        text: None,
                    },
                };
                judge.take_answer(&request, is_up.then_some(reply), now);
                judge.conclude(now);
                if let Some(echo) = &self.echo {
                    judge.take_output(LogSource::Stdout, Chunk::Line(echo), now);
                    judge.conclude(now);
                }
            }
        }
        let has_lost_process = judge
            .pids
            .living
            .keys()
            .any(|pid| !self.system.pids.contains(pid));
        if self.wait.is_some() || has_lost_process || now >= judge.next_snapshot() {
            judge.take_snapshot(&self.system, now);
            judge.conclude(now);
        }
        let step = self.wait.as_mut().and_then(|wait| wait.step(judge, now));
        self.requests.extend(judge.begin_requests(now));
        let Some(conclusion) = step else { return };
        self.reply = Some(match (conclusion.verdict, conclusion.has_rebuilt) {
            (None, _) => "timeout".to_owned(),
            (_, Some(false)) => self.describe() + ", no rebuild",
            _ => self.describe(),
        });
        (self.wait, self.cursor) = (None, self.judge.log.cursor);
    }

    fn describe(&self) -> String {
        match &self.judge.verdict {
            Ruling::Pending(pending) => format!("pending {pending:?}"),
            Ruling::Unjudged => "unjudged".to_owned(),
            Ruling::Ready => format!(
                "ready on {:?} {:?}",
                self.judge.served_ports(),
                self.judge.caveats()
            ),
            Ruling::Failed(failure) => {
                format!("failed: {}", sentences::breakage(failure, &self.judge.log))
            }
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
