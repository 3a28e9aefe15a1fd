//! Everything outside the state machine: the clock, the disk, the processes and the client.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::oracle::Oracle;
use super::server::{Bug, Code, Effect, Server, Storage, Time};
use super::spares::{Mishap, WARM_START_TIME};
use crate::explain::Fault;
use crate::preload::{Cold, SpareEvent};
use crate::process::{Exit, Holdings};
use crate::reload::{
    Action, Connection, ControlId, Data, Event, Inspect, Inspection, KeepSpares, Moment,
    ReloadProxy, Settings, Status, StopMode, Termination,
};
use crate::router::{self, Output, Stamp};
use crate::secret::{CommandName, Redactor};
use crate::watch::{ChangedFile, ChildEvent, Generation, WatchEvent, WrittenBy};
use crate::wire::{Era, Frame};

pub(super) struct World {
    proxy: ReloadProxy,
    builds: bool,
    epoch: Instant,
    pub(super) now: Time,
    agenda: BTreeMap<(Time, usize), Happening>,
    happenings: usize,
    pub(super) era: Era,
    pub(super) disk: Code,
    built: Option<Code>,
    /// How often the data file has been saved.
    pub(super) saves: u64,
    stamp: u64,
    /// The changed files that the proxy has not been told of.
    unreported: Vec<String>,
    pub(super) processes: BTreeMap<Generation, Process>,
    pub(super) starts: usize,
    pub(super) oracle: Oracle,
    pub(super) status: Status,
    pub(super) log: Vec<String>,
    /// Whether each request on the control socket is forced, and its reply.
    pub(super) control_calls: Vec<(bool, Option<Result<String, String>>)>,
    pub(super) is_paused: bool,
    pub(super) has_exited: bool,
    pub(super) has_build_lock: bool,
    /// How long another proxy keeps the build lock, each time that it is asked for.
    pub(super) other_build_time: Time,
    /// How long the client takes to give the roots.
    pub(super) roots_time: Time,
    /// What is to go wrong with the next spare.
    pub(super) next_mishap: Option<Mishap>,
    is_traced: bool,
}

pub(super) struct Process {
    /// `None` for a build.
    pub(super) server: Option<Server>,
    code: Code,
    /// When it starts to read its input.
    reads_from: Time,
    pub(super) has_exited: bool,
    pub(super) is_stopped: bool,
    is_killed: bool,
    has_port: bool,
    reports: bool,
    /// The value of `saves` when it read the data file.
    loaded: Option<u64>,
    /// A spare that has not been released.
    pub(super) is_waiting: bool,
    is_warm: bool,
    mishap: Option<Mishap>,
}

enum Happening {
    Event(Event),
    Boot(Generation),
    Read(Generation, Value),
    Say(Generation, Value),
    Gone(Generation),
    ReportChanges,
}

pub(super) fn settings() -> Settings {
    let (name, id_prefix) = ("sim".to_owned(), "own".to_owned());
    Settings {
        router: router::RouterSettings {
            name,
            id_prefix,
            tool_rules: Default::default(),
            own_tools: true,
            notices: true,
            max_message: 1 << 20,
            is_built_in: false,
            is_outside: false,
            is_http: false,
            redactor: Redactor::default(),
        },
        command: CommandName::of(&["server"]),
        own_watcher: None,
        connection: Connection::Stdio,
        first_start_timeout: Duration::from_secs(600),
        build: None,
        stop_first: false,
        stateless: true,
        preload: false,
        keep_spares: KeepSpares::Never,
        warm_obstacle: None,
        start_timeout: Duration::from_secs(30),
        build_timeout: Duration::from_secs(600),
        hold: Duration::from_secs(50),
    }
}

impl World {
    pub(super) fn new(settings: Settings, era: Era, code: Code) -> Self {
        let epoch = Instant::now();
        let mut world = Self {
            builds: settings.build.is_some(),
            proxy: ReloadProxy::new(epoch, settings, Stamp(1)),
            epoch,
            now: 0,
            agenda: BTreeMap::new(),
            happenings: 0,
            era,
            disk: code,
            built: None,
            saves: 0,
            stamp: 1,
            unreported: Vec::new(),
            processes: BTreeMap::new(),
            starts: 0,
            oracle: Oracle::default(),
            status: Status::default(),
            log: Vec::new(),
            control_calls: Vec::new(),
            has_exited: false,
            is_paused: false,
            has_build_lock: false,
            other_build_time: 0,
            roots_time: 5,
            next_mishap: None,
            is_traced: std::env::var_os("SIM_TRACE").is_some(),
        };
        world.feed(Event::Tick);
        world
    }

    /// Connects as Claude Code does: the probe if it `probes`, and `initialize` if that fails or is slow.
    pub(super) fn connect(&mut self, probes: bool) {
        if probes {
            self.era = Era::Modern;
            let probe = self.request("server/discover", json!({}));
            self.pass_until(3000, |world| world.answer(probe).is_some());
            if self.succeeded(probe) {
                return self.listen();
            }
        }
        self.era = Era::Legacy;
        let initialize = self.request("initialize", json!({"protocolVersion": "2025-03-26"}));
        self.pass_until(27_000, |world| world.answer(initialize).is_some());
        assert!(
            self.answer(initialize).is_some(),
            "the handshake outlasted the client's 30 s"
        );
        if self.succeeded(initialize) {
            return self.notify("notifications/initialized", json!({}));
        }
        self.era = Era::Modern;
        self.listen();
    }

    pub(super) fn listen(&mut self) {
        self.request(
            "subscriptions/listen",
            json!({"notifications": {"toolsListChanged": true}}),
        );
    }

    pub(super) fn request(&mut self, method: &str, mut params: Value) -> u64 {
        if self.era == Era::Modern {
            params["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
        }
        let id = self.oracle.requests.len() as u64;
        let message = json!({"id": id, "method": method, "params": params});
        self.report_changes();
        self.oracle
            .on_request(id, message.clone(), self.disk.version);
        self.send(message);
        id
    }

    pub(super) fn call(&mut self, tool: &str, time: Time) -> u64 {
        self.request(
            "tools/call",
            json!({"name": tool, "arguments": {"time": time}}),
        )
    }

    pub(super) fn call_in_batch(&mut self, times: [Time; 2]) {
        self.report_changes();
        let call = |time| {
            let id = self.oracle.requests.len() as u64;
            let params = json!({"name": "work", "arguments": {"time": time}});
            let message = json!({"id": id, "method": "tools/call", "params": params});
            self.oracle
                .on_request(id, message.clone(), self.disk.version);
            message
        };
        let batch = times.map(call).into();
        self.send(batch);
    }

    pub(super) fn end_listens(&mut self) {
        let Some(child) = self.proxy.serving() else {
            return;
        };
        let server = self
            .processes
            .get_mut(&child)
            .and_then(|it| it.server.as_mut());
        let effects = server.unwrap().end_listens();
        self.apply(child, effects);
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    pub(super) fn cancel(&mut self, id: u64) {
        self.report_changes();
        let sent = self.oracle.requests.get_mut(&id).unwrap();
        sent.cancelled = sent.answer.is_none();
        self.notify("notifications/cancelled", json!({ "requestId": id }));
    }

    pub(super) fn send(&mut self, message: Value) {
        self.report_changes();
        self.feed(Event::FromClient {
            frame: frame(message),
            backlog: 0,
        });
    }

    /// `mcp-reload restart`, or with no `force`, the hook. Returns the index in `control_calls`.
    pub(super) fn control(&mut self, force: Option<bool>) -> usize {
        self.report_changes();
        let id = ControlId(self.control_calls.len() as u64);
        self.control_calls.push((force == Some(true), None));
        self.oracle.forcing += usize::from(force == Some(true));
        self.feed(force.map_or(Event::Settle(id), |force| Event::Restart {
            id,
            force,
            worktree: None,
        }));
        self.control_calls.len() - 1
    }

    pub(super) fn set_paused(&mut self, paused: bool) {
        self.report_changes();
        let id = ControlId(self.control_calls.len() as u64);
        self.control_calls.push((false, None));
        self.is_paused = paused;
        self.feed(Event::SetPaused { id, paused });
    }

    /// Saves `code` as the next version. The watcher tells of it after `delay`, or before any input.
    pub(super) fn save(&mut self, file: &str, code: Code, delay: Time) {
        self.disk = Code {
            version: self.disk.version + 1,
            ..code
        };
        self.touch(file, delay);
    }

    pub(super) fn exit(&mut self, child: Generation, success: bool, stderr: &str) {
        let Some(process) = self
            .processes
            .get_mut(&child)
            .filter(|process| !process.has_exited)
        else {
            return;
        };
        (process.has_exited, process.has_port) = (true, false);
        // Some die in time for the proxy's writes to fail; the others' input is lost in the pipe.
        let unread = self
            .agenda
            .values()
            .filter_map(|happening| match happening {
                Happening::Read(reader, line) if *reader == child && child.0.is_multiple_of(2) => {
                    crate::wire::Message::from_text(format!("{line}\n")).ok()
                }
                _ => None,
            });
        let unsent = unread.collect();
        self.print(child, stderr);
        self.feed(Event::Exited(
            child,
            Termination {
                fault: Fault::Exited(Exit::Code((!success).into())),
                unsent,
            },
        ));
    }

    pub(super) fn print(&mut self, child: Generation, stderr: &str) {
        self.feed(Event::Printed(child, Redactor::default().redact(stderr)));
    }

    pub(super) fn answer(&self, id: u64) -> Option<&Value> {
        self.oracle.requests[&id].answer.as_ref()
    }

    pub(super) fn serving(&self) -> Option<&Server> {
        self.processes.get(&self.proxy.serving()?)?.server.as_ref()
    }

    pub(super) fn pass(&mut self, time: Time) {
        self.pass_until(time, |_| false);
    }

    /// Jumps the clock from one happening to the next, for `time` at most.
    pub(super) fn pass_until(&mut self, time: Time, is_done: impl Fn(&Self) -> bool) {
        let end = self.now + time;
        while !is_done(self) {
            let tick = self
                .proxy
                .deadline()
                .filter(|_| !self.has_exited)
                .map(|at| (at - self.epoch).as_micros().div_ceil(1000) as Time);
            let happening = self.agenda.first_key_value().map(|((at, _), _)| *at);
            let next = tick
                .into_iter()
                .chain(happening)
                .min()
                .filter(|next| *next <= end);
            self.now = next.unwrap_or(end);
            match self
                .agenda
                .first_entry()
                .filter(|entry| entry.key().0 == self.now)
            {
                Some(entry) => {
                    let happening = entry.remove();
                    self.happen(happening);
                }
                None if next.is_some() => self.feed(Event::Tick),
                None => return,
            }
        }
    }

    pub(super) fn feed(&mut self, event: Event) {
        let now = self.epoch + Duration::from_millis(self.now);
        let mut next = Some(event);
        while let Some(event) = next.take() {
            if self.is_traced {
                match &event {
                    Event::FromClient {
                        frame: Frame::Line(line),
                        ..
                    }
                    | Event::FromChild(_, Frame::Line(line)) => {
                        eprint!("{:>9} {}", self.now, String::from_utf8_lossy(line));
                    }
                    event => eprintln!("{:>9} {event}", self.now),
                }
            }
            self.proxy.handle(now, event);
            while let Some(action) = self.proxy.poll_action() {
                if self.is_traced {
                    match &action {
                        Action::Route(Output::ToClient(line)) => {
                            eprint!("{:>9}   -> {action}: {line}", self.now);
                        }
                        Action::Route(Output::ToChild(_, message)) => {
                            eprint!("{:>9}   -> {action}: {}", self.now, message.line());
                        }
                        action => eprintln!("{:>9}   -> {action}", self.now),
                    }
                }
                next = next.or(self.carry_out(action));
            }
        }
        assert!(
            self.has_exited || self.proxy.deadline().is_none_or(|at| at > now),
            "the loop would spin"
        );
    }

    fn succeeded(&self, id: u64) -> bool {
        self.answer(id)
            .is_some_and(|answer| answer["result"].is_object())
    }

    fn touch(&mut self, file: &str, delay: Time) {
        self.unreported.push(file.to_owned());
        self.plan(delay, Happening::ReportChanges);
    }

    fn report_changes(&mut self) {
        if !self.unreported.is_empty() {
            self.stamp += 1;
            let files = std::mem::take(&mut self.unreported);
            let files = files
                .into_iter()
                .map(|name| ChangedFile {
                    name,
                    writer: WrittenBy::Unknown,
                    is_in_use: true,
                })
                .collect();
            self.feed(Event::Watched(WatchEvent::Changed {
                code_stamp: self.stamp,
                files,
            }));
        }
    }

    fn plan(&mut self, after: Time, happening: Happening) {
        self.happenings += 1;
        assert!(self.happenings < 100_000, "something goes round for ever");
        self.agenda
            .insert((self.now + after, self.happenings), happening);
    }

    fn carry_out(&mut self, action: Action) -> Option<Event> {
        match action {
            Action::Route(Output::ToClient(line)) => {
                let message: Value = line.parse().unwrap();
                if message["method"] == "roots/list" {
                    let frame = frame(json!({"id": message["id"], "result": {}}));
                    self.plan(
                        self.roots_time,
                        Happening::Event(Event::FromClient { frame, backlog: 0 }),
                    );
                } else {
                    self.oracle.on_line_to_client(self.now, message);
                }
            }
            Action::Route(Output::ToChild(child, line)) => {
                assert!(
                    !self.processes[&child].is_waiting,
                    "a spare was sent a line"
                );
                let wait = self.processes[&child].reads_from.saturating_sub(self.now);
                self.plan(wait, Happening::Read(child, line.line().parse().unwrap()));
            }
            Action::Route(Output::Log(entry)) => self.log.push(entry.to_string()),
            Action::Stray(line) => self
                .log
                .push(String::from_utf8_lossy(line.as_bytes()).into_owned()),
            Action::Inspect(whom) => return Some(Event::Inspected(Box::new(self.inspect(&whom)))),
            Action::LockBuild => {
                assert!(!std::mem::replace(&mut self.has_build_lock, true));
                self.plan(self.other_build_time, Happening::Event(Event::BuildLocked));
            }
            Action::UnlockBuild => {
                self.has_build_lock = false;
                self.agenda
                    .retain(|_, it| !matches!(it, Happening::Event(Event::BuildLocked)));
            }
            Action::Build(child) => {
                assert!(
                    self.processes
                        .values()
                        .all(|process| process.server.is_some()),
                    "two builds overlap"
                );
                assert!(self.has_build_lock, "a build began without the lock");
                self.start(child, None, self.disk, self.disk.build_time);
            }
            Action::Spawn {
                child,
                with_preload,
            } => {
                let mut code = self.code_to_run();
                if with_preload && code.dislikes_preload {
                    code.bug = Some(Bug::Exits);
                }
                self.starts += 1;
                self.start(child, Some(Server::new(code)), code, code.start_time);
                self.processes.get_mut(&child).unwrap().reports = with_preload;
            }
            Action::SpawnSpare(child) => self.start_spare(child),
            Action::Release(child) => self.release(child),
            Action::Stop(child, mode) => self.stop(child, mode),
            Action::ListJobs { child_pid } => {
                let server = self.processes[&Generation(child_pid.into())]
                    .server
                    .as_ref()
                    .unwrap();
                return Some(Event::JobsListed(Vec::from_iter(
                    (self.now < server.job_until).then(|| "export".to_owned()),
                )));
            }
            Action::Record(status) => self.status = *status,
            Action::Reply(ControlId(id), outcome) => {
                let (is_forced, reply) = &mut self.control_calls[id as usize];
                self.oracle.forcing -= usize::from(*is_forced);
                assert_eq!(reply.replace(outcome), None, "a command got two replies");
            }
            Action::Milestone(child, ChildEvent::Serving) => {
                assert_eq!(self.processes[&child].mishap, None, "a bad spare serves");
                self.assert_data_is_current(child);
            }
            Action::Milestone(child, ChildEvent::Failed) => {
                assert!(!self.processes[&child].is_warm, "it was not tried cold");
            }
            Action::Milestone(..) | Action::Move(_) => {}
            Action::Exit => self.has_exited = true,
        }
        None
    }

    fn start(&mut self, child: Generation, server: Option<Server>, code: Code, takes: Time) {
        let reads_from = self.now + takes;
        let process = Process {
            server,
            code,
            reads_from,
            has_exited: false,
            is_stopped: false,
            is_killed: false,
            has_port: false,
            reports: true,
            loaded: None,
            is_waiting: false,
            is_warm: false,
            mishap: None,
        };
        self.processes.insert(child, process);
        self.plan(
            0,
            Happening::Event(Event::Spawned {
                child,
                pid: Some(child.0 as u32),
            }),
        );
        self.plan(takes, Happening::Boot(child));
    }

    fn code_to_run(&self) -> Code {
        if self.builds {
            self.built.expect("a start came before any build")
        } else {
            self.disk
        }
    }

    fn start_spare(&mut self, child: Generation) {
        let (code, mishap) = (self.code_to_run(), self.next_mishap.take());
        self.start(child, Some(Server::new(code)), code, code.start_time);
        let process = self.processes.get_mut(&child).unwrap();
        (process.is_waiting, process.is_warm, process.mishap) = (true, true, mishap);
        match mishap {
            Some(Mishap::CannotStart) => {
                self.tell_of_spare(child, 0, SpareEvent::Cold(Cold::NowhereToWait))
            }
            Some(Mishap::Hangs | Mishap::ExitsWhileImporting) => {}
            _ => self.tell_of_spare(
                child,
                code.start_time,
                SpareEvent::Ready {
                    end: "a.js:9".to_owned(),
                },
            ),
        }
    }

    /// The spare runs the code as it is at this moment, once its imports are done.
    fn release(&mut self, child: Generation) {
        let code = self.code_to_run();
        let process = self.processes.get_mut(&child).unwrap();
        assert!(process.is_waiting && !process.is_stopped);
        let imports = process.reads_from.saturating_sub(self.now);
        let takes = imports + WARM_START_TIME;
        (process.is_waiting, process.code) = (false, code);
        (process.server, process.reads_from) = (Some(Server::new(code)), self.now + takes);
        let mishap = process.mishap;
        if matches!(
            mishap,
            Some(Mishap::Hangs | Mishap::Outdated | Mishap::Differs | Mishap::CannotStart)
        ) {
            let bug = Some(Bug::Hangs);
            process.server = Some(Server::new(Code { bug, ..code }));
        }
        self.agenda
            .retain(|_, it| !matches!(it, Happening::Boot(other) if *other == child));
        match mishap {
            Some(Mishap::Hangs | Mishap::CannotStart) => {}
            Some(Mishap::Differs) => {
                self.tell_of_spare(child, imports, SpareEvent::Cold(Cold::ImportsChanged))
            }
            Some(Mishap::Outdated) => {
                self.tell_of_spare(child, 0, SpareEvent::Cold(Cold::PackagesChanged))
            }
            _ => {
                self.tell_of_spare(child, imports, SpareEvent::Released);
                self.plan(takes, Happening::Boot(child));
            }
        }
    }

    fn tell_of_spare(
        &mut self,
        Generation(generation): Generation,
        after: Time,
        event: SpareEvent,
    ) {
        let event = Event::Watched(WatchEvent::Spare(Generation(generation), event));
        self.plan(after, Happening::Event(event));
    }

    fn stop(&mut self, child: Generation, mode: StopMode) {
        let process = self.processes.get_mut(&child).unwrap();
        assert!(
            !std::mem::replace(&mut process.is_stopped, true),
            "{child:?} was stopped twice"
        );
        process.is_killed = mode == StopMode::Kill;
        if let Some(server) = process.server.as_ref().filter(|_| !process.has_exited) {
            self.oracle
                .on_stop(self.now, child, self.now < server.job_until);
        }
        if self.is_paused && mode == StopMode::Graceful {
            let is_asked = self.control_calls.iter().any(|(_, reply)| reply.is_none())
                || self.oracle.awaits_reload();
            assert!(is_asked, "a paused server was reloaded unasked");
        }
        // Some linger, and go on writing, until they are killed.
        let lingers = mode == StopMode::Graceful && child.0.is_multiple_of(3);
        self.plan(if lingers { 5000 } else { 3 }, Happening::Gone(child));
    }

    fn happen(&mut self, happening: Happening) {
        let is_alive = |child| {
            self.processes
                .get(&child)
                .is_some_and(|process: &Process| !process.has_exited)
        };
        match happening {
            Happening::Event(event) => self.feed(event),
            Happening::ReportChanges => self.report_changes(),
            Happening::Gone(child) => {
                self.save_on_exit(child);
                self.exit(child, false, "terminated");
                self.processes.remove(&child);
                self.feed(Event::Gone(child));
            }
            Happening::Boot(child) if is_alive(child) => self.boot(child),
            Happening::Read(child, message) if is_alive(child) => self.read(child, &message),
            Happening::Say(child, message) if is_alive(child) => {
                self.feed(Event::FromChild(child, frame(message)))
            }
            Happening::Boot(_) | Happening::Read(..) | Happening::Say(..) => {}
        }
    }

    fn inspect(&self, whom: &Inspect) -> Inspection {
        let new = whom.new.map(|new| &self.processes[&new]);
        let data = match new.filter(|_| {
            matches!(
                whom.moment,
                Moment::Answered | Moment::Proved | Moment::OldIsGone
            )
        }) {
            Some(new) if !new.reports => Data::Unknown,
            Some(Process {
                loaded: Some(saves),
                ..
            }) if *saves < self.saves => Data::Changed("store.json".into()),
            Some(new) if new.code.storage != Storage::None => Data::Shared,
            _ => Data::None,
        };
        Inspection {
            serving: self.holdings(whom.serving.as_slice()),
            stopping: self.holdings(&whom.stopping),
            new: self.holdings(whom.new.as_slice()),
            was_lock_opened: false,
            data,
        }
    }

    fn save_on_exit(&mut self, child: Generation) {
        if self.processes[&child].will_save() {
            self.assert_data_is_current(child);
            self.saves += 1;
        }
    }

    /// No server serves from data, or saves data, that is older than its predecessor's last write.
    fn assert_data_is_current(&self, child: Generation) {
        let loaded = self.processes[&child].loaded;
        assert!(
            loaded.is_none_or(|it| it == self.saves),
            "{child} has old data"
        );
        let mut older = self.processes.range(..child);
        assert!(
            !older.any(|(_, it)| it.will_save()),
            "{child} is ahead of an older server's save"
        );
    }

    fn holdings(&self, children: &[Generation]) -> Holdings {
        let has_port = |child| {
            self.processes
                .get(child)
                .is_some_and(|it: &Process| it.has_port)
        };
        Holdings {
            ports: children
                .iter()
                .any(has_port)
                .then_some(8080)
                .into_iter()
                .collect(),
            ..Holdings::default()
        }
    }

    fn boot(&mut self, child: Generation) {
        let is_port_taken = self.processes.values().any(|process| process.has_port);
        let process = self.processes.get_mut(&child).unwrap();
        let code = process.code;
        if process.is_stopped {
            return;
        }
        match (process.mishap, process.is_waiting) {
            (Some(Mishap::ExitsWhileImporting), _) | (Some(Mishap::ExitsWhenReleased), false) => {
                return self.exit(child, false, "the spare's own trouble");
            }
            (_, true) => return,
            (_, false) => {}
        }
        if process.server.is_none() {
            let success = code.bug != Some(Bug::FailsToBuild);
            self.built = Some(code).filter(|_| success).or(self.built);
            return self.exit(child, success, "build output");
        }
        process.loaded = (code.storage != Storage::None).then_some(self.saves);
        process.has_port = code.holds_port && !is_port_taken;
        if code.writes_own_file {
            self.touch("generated.js", 0);
        }
        if matches!(code.bug, Some(Bug::Exits | Bug::FailsToBuild)) {
            self.exit(child, false, "Traceback: broken");
        } else if code.holds_port && is_port_taken {
            self.exit(child, false, "Address already in use");
        }
    }

    fn read(&mut self, child: Generation, message: &Value) {
        let server = self
            .processes
            .get_mut(&child)
            .and_then(|process| process.server.as_mut())
            .unwrap();
        if server.code.bug == Some(Bug::Hangs) {
            return;
        }
        if self.now < server.hung_until {
            let wait = server.hung_until - self.now;
            return self.plan(wait, Happening::Read(child, message.clone()));
        }
        let effects = server.receive(self.now, message);
        self.apply(child, effects);
    }

    fn apply(&mut self, child: Generation, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Say { after, message } => self.plan(after, Happening::Say(child, message)),
                Effect::Run(id) => self.oracle.on_run(&id, child),
                Effect::Exit => self.exit(child, false, "Traceback: crashed"),
            }
        }
    }
}

impl Process {
    fn will_save(&self) -> bool {
        let has_data = self.code.storage == Storage::SavesOnExit && self.loaded.is_some();
        has_data && !self.has_exited && !self.is_killed
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "at {} ms, {:#?}\nlog: {:#?}",
                self.now, self.status, self.log
            );
        }
    }
}

fn frame(mut message: Value) -> Frame {
    match &mut message {
        Value::Array(batch) => batch.iter_mut().for_each(|it| it["jsonrpc"] = "2.0".into()),
        message => message["jsonrpc"] = "2.0".into(),
    }
    Frame::Line(format!("{message}\n").into_bytes())
}
