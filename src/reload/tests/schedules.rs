//! Seeded random orders of calls, cancels, edits, crashes, hangs, batches, jobs, spares, data, pauses and
//! requests from servers.
//!
//! `SIM_SCHEDULES` sets how many are run, and `SIM_SEED` the first seed. `SIM_TRACE` prints every
//! event and action.

use std::panic::catch_unwind;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::server::{Bug, Code, Storage, Time};
use super::spares::MISHAPS;
use super::world::{World, settings};
use crate::reload::{Event, KeepSpares, Settings};
use crate::secret::CommandName;
use crate::wire::Era;

/// Longer than any call, job, start or build in a schedule, and than all of them in a row.
const FOREVER: Time = 3_600_000;

#[test]
fn random_schedules_keep_every_promise() {
    let number =
        |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let first = number("SIM_SEED", 0);
    for seed in first..first + number("SIM_SCHEDULES", 500) {
        let outcome = catch_unwind(|| Schedule::new(seed).run());
        assert!(
            outcome.is_ok(),
            "run it again with SIM_SEED={seed} SIM_SCHEDULES=1 SIM_TRACE=1"
        );
    }
}

struct Schedule {
    rng: Rng,
    world: World,
    /// The habits that all versions of this server share.
    habits: Code,
    /// A process has been killed since the last save, so that version may rightly have failed.
    was_sabotaged: bool,
    /// The questions that were cancelled, which a slow user answers all the same.
    questions: Vec<(u64, serde_json::Value)>,
}

impl Schedule {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let habits = Code {
            storage: pick(
                &mut rng,
                &[Storage::None, Storage::Reads, Storage::SavesOnExit],
            ),
            holds_port: rng.u8(..5) == 0,
            dislikes_preload: seed % 30 == 1,
            dies_on_probe: rng.u8(..8) == 0,
            writes_own_file: rng.u8(..10) == 0,
            asks_for_roots: rng.u8(..4) == 0,
            adds_tool_late: rng.u8(..6) == 0,
            ..Code::default()
        };
        let settings = Settings {
            build: (rng.u8(..3) == 0).then(|| CommandName::of(&["make"])),
            preload: seed % 3 < 2,
            keep_spares: match seed % 6 {
                0 => KeepSpares::Always,
                2 | 3 => KeepSpares::WhileEditing,
                _ => KeepSpares::Never,
            },
            stop_first: rng.u8(..8) == 0,
            stateless: habits.storage != Storage::SavesOnExit && rng.u8(..4) == 0,
            hold: Duration::from_secs(pick(&mut rng, &[50, 50, 50, 1, 0])),
            ..settings()
        };
        let mut world = World::new(settings, Era::Legacy, random_code(&mut rng, habits));
        world.roots_time = pick(&mut rng, &[0, 5, 300, 5000]);
        world.other_build_time = pick(&mut rng, &[0, 0, 0, 3000]);
        world.pass(pick(&mut rng, &[0, 0, 10, 500]));
        world.connect(rng.u8(..3) > 0);
        Self {
            rng,
            world,
            habits,
            was_sabotaged: false,
            questions: Vec::new(),
        }
    }

    fn run(mut self) {
        for _ in 0..self.rng.usize(5..40) {
            self.step();
            let pause = self.time();
            self.world
                .pass(pause.min(pick(&mut self.rng, &[0, 30, 3000, FOREVER])));
        }
        if self.rng.u8(..8) == 0 {
            return self.disconnect();
        }
        if self.world.is_paused {
            self.come_to_rest();
            self.world.set_paused(false);
        }
        self.come_to_rest();
        self.check_due_reload_happened();

        // Whatever went before, a good edit is served.
        self.world.save("fix.js", self.habits, 0);
        self.come_to_rest();
        self.world.call("work", 0);
        self.come_to_rest();
        assert_eq!(
            self.world.serving().unwrap().code.version,
            self.world.disk.version
        );
        let spares = self.world.processes.values().filter(|it| it.is_waiting);
        let spares = spares.count();
        assert_eq!(spares, self.world.status.spare_pids.len());
        assert!(spares <= 2);
        assert_eq!(
            self.world.processes.len(),
            1 + spares,
            "a process was left behind"
        );
        assert!(!self.world.has_build_lock, "the build lock was kept");
        let listens = self
            .world
            .oracle
            .requests
            .values()
            .filter(|sent| sent.is_listen() && sent.is_open());
        // The proxy keeps the listens itself for a legacy server that it translates for.
        let server = self.world.serving().unwrap();
        assert_eq!(
            server.listens.len(),
            listens.filter(|_| server.era != Some(Era::Legacy)).count(),
            "a listen did not survive"
        );
    }

    fn step(&mut self) {
        let (time, choice) = (self.time(), self.rng.u8(..100));
        let world = &mut self.world;
        if world.status.spare.is_some() {
            world.next_mishap = MISHAPS.get(self.rng.usize(..3 * MISHAPS.len())).copied();
        }
        match choice {
            0..3 => world.set_paused(!world.is_paused),
            3..20 => drop(world.call("work", time)),
            20..22 => drop(world.call("hang", time)),
            22..25 if world.era == Era::Legacy => world.call_in_batch([time, 1]),
            22..25 => world.end_listens(),
            25..28 => {
                for child in world.processes.keys().copied().collect::<Vec<_>>() {
                    world.print(child, "still here\n");
                }
            }
            28..50 => {
                let code = random_code(&mut self.rng, self.habits);
                world.save(
                    pick(&mut self.rng, &["a.js", "b.js", "c.js"]),
                    code,
                    pick(&mut self.rng, &[0, 0, 5, 100]),
                );
                self.was_sabotaged = false;
            }
            50..62 => drop(world.call(pick(&mut self.rng, &["job", "task", "ask", "ask"]), time)),
            62..65 => drop(world.call("crash", 0)),
            65..69 => {
                if let Some(child) = self
                    .rng
                    .choice(world.processes.keys().copied().collect::<Vec<_>>())
                {
                    world.exit(child, false, "killed");
                    self.was_sabotaged = true;
                }
            }
            69..76 => {
                let requests = world.oracle.requests.iter();
                let open = requests.filter(|(_, sent)| {
                    sent.is_open() && sent.message["method"] != "server/discover"
                });
                if let Some(id) = self.rng.choice(open.map(|(id, _)| *id).collect::<Vec<_>>()) {
                    world.cancel(id);
                }
            }
            76..82 => self.answer_a_question(),
            82..87 => self.continue_a_job(),
            87..91 => {
                let tool = pick(&mut self.rng, &["reload_server", "reload_status"]);
                world.request(
                    "tools/call",
                    json!({"name": tool, "arguments": {"force": self.rng.bool(), "tools": true}}),
                );
            }
            91..94 => drop(world.control(pick(&mut self.rng, &[None, Some(false), Some(true)]))),
            94..97 if world.era == Era::Modern => world.listen(),
            _ => drop(world.request(
                pick(&mut self.rng, &["tools/list", "prompts/list", "ping"]),
                json!({}),
            )),
        }
        self.questions.extend(self.world.oracle.questions.clone());
    }

    fn answer_a_question(&mut self) {
        if let Some((id, call)) = self.rng.choice(self.questions.clone()) {
            self.world.oracle.questions.remove(&id);
            self.world.send(json!({"id": id, "result": {"for": call}}));
        }
    }

    fn continue_a_job(&mut self) {
        let Some(job) = self
            .rng
            .choice(self.world.oracle.jobs.keys().cloned().collect::<Vec<_>>())
        else {
            return;
        };
        if self.world.oracle.requests[&job.parse().unwrap()].message["params"]["name"] == "ask" {
            self.world
                .request("tools/call", json!({"name": "ask", "requestState": job}));
        } else {
            let collects = self.world.era == Era::Legacy && self.rng.bool();
            self.world.request(
                if collects {
                    "tasks/result"
                } else {
                    "tasks/get"
                },
                json!({ "taskId": job }),
            );
        }
    }

    /// Lets all work end, and all that follows from it.
    fn come_to_rest(&mut self) {
        let is_asking = |world: &World| !world.oracle.questions.is_empty();
        self.world.pass_until(FOREVER, is_asking);
        while let Some((id, call)) = self.world.oracle.questions.pop_first() {
            self.world.send(json!({"id": id, "result": {"for": call}}));
            self.world.pass_until(FOREVER, is_asking);
        }
        self.world.oracle.assert_nothing_is_lost();
        assert!(
            self.world
                .control_calls
                .iter()
                .all(|(_, reply)| reply.is_some()),
            "a command got no reply"
        );
        assert_eq!(self.world.status.waiting_on, None);
    }

    fn check_due_reload_happened(&self) {
        let world = &self.world;
        let was_put_off = world.log.iter().any(|entry| {
            entry.contains("--ignore")
                || entry.contains("keeps changing")
                || entry.contains("restarts have stopped")
        });
        if world.disk.bug.is_none() && !self.was_sabotaged && !was_put_off {
            let serving = world.serving().map(|server| server.code.version);
            assert_eq!(
                serving,
                Some(world.disk.version),
                "a due reload never happened"
            );
        }
    }

    fn disconnect(mut self) {
        self.world.feed(if self.rng.bool() {
            Event::EndOfInput
        } else {
            Event::Interrupted
        });
        self.world.pass(1000);
        assert!(self.world.has_exited);
        self.world.oracle.assert_nothing_is_lost();
    }

    /// A duration near one of the proxy's own limits, or well inside or outside them.
    fn time(&mut self) -> Time {
        let scale = pick(&mut self.rng, &[0, 3, 3, 60, 60, 500, 1100, 4000, 70_000]);
        self.rng.u64(scale / 2..=scale)
    }
}

fn random_code(rng: &mut Rng, habits: Code) -> Code {
    let bugs = [Bug::FailsToBuild, Bug::Exits, Bug::Hangs, Bug::Refuses];
    Code {
        bug: (rng.u8(..4) == 0).then(|| pick(rng, &bugs)),
        build_time: pick(rng, &[1, 40, 300, 2000, 60_000]),
        start_time: pick(rng, &[0, 10, 10, 100, 100, 1500, 4000, 25_000]),
        ..habits
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
