//! The rules that turn on long waits or exact times, which real processes cannot test quickly.

use std::path::Path;

use serde_json::json;

use super::server::{Bug, Code, Storage, Time};
use super::world::{World, settings};
use crate::launch::{self, OwnWatcher};
use crate::reload::{Settings, State};
use crate::secret::CommandName;
use crate::wire::Era;

fn serving(era: Era) -> World {
    serving_with(settings(), era)
}

fn serving_with(settings: Settings, era: Era) -> World {
    let mut world = World::new(settings, era, Code::default());
    world.connect(era == Era::Modern);
    world.pass(10_000);
    world
}

fn building() -> Settings {
    Settings {
        build: Some(CommandName::of(&["make"])),
        ..settings()
    }
}

fn with_bug(bug: Bug) -> Code {
    Code {
        bug: Some(bug),
        ..Code::default()
    }
}

impl World {
    fn edit(&mut self, code: Code) {
        self.save("server.js", code, 0);
    }

    fn time_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Time {
        let began = self.now;
        self.pass_until(1_000_000, &is_done);
        assert!(is_done(self), "it never happened");
        self.now - began
    }

    fn time_to_reload(&mut self) -> Time {
        let reloads = self.status.reloads;
        self.time_until(|world| world.status.reloads > reloads)
    }

    fn await_answer(&mut self, id: u64) -> String {
        self.time_until(|world| world.answer(id).is_some());
        self.answer(id).unwrap().to_string()
    }

    fn answer_to(&mut self, tool: &str, time: Time) -> String {
        let id = self.call(tool, time);
        self.await_answer(id)
    }
}

#[test]
fn a_burst_of_writes_is_one_reload_after_the_quiet_period() {
    let mut world = serving(Era::Legacy);
    for _ in 0..10 {
        world.edit(Code::default());
        world.pass(20);
    }
    assert!((30..35).contains(&world.time_to_reload()));
    assert_eq!(world.starts, 2);
}

#[test]
fn a_waiting_request_cuts_the_quiet_period_short() {
    let mut world = serving(Era::Modern);
    world.edit(Code::default());
    world.call("work", 0);
    assert!(world.time_to_reload() < 5);
}

#[test]
fn a_start_gets_thirty_seconds_and_its_stamp_is_not_tried_again() {
    let mut world = serving(Era::Legacy);
    world.edit(with_bug(Bug::Hangs));
    assert_eq!(
        world.time_until(|world| world.status.last_error.is_some()),
        30_050
    );
    world.pass(600_000);
    assert!(world.answer_to("work", 0).contains("within 30s"));
    assert_eq!(world.starts, 2);
}

#[test]
fn a_request_held_for_fifty_seconds_goes_to_the_old_child_with_a_notice() {
    let mut world = serving_with(building(), Era::Modern);
    world.edit(Code {
        build_time: 120_000,
        ..Code::default()
    });
    let call = world.call("work", 0);
    assert_eq!(
        world.time_until(|world| world.answer(call).is_some()),
        50_000
    );
    assert!(world.await_answer(call).contains("still under way"));
}

#[test]
fn a_build_gets_ten_minutes() {
    let mut world = serving_with(building(), Era::Legacy);
    world.edit(Code {
        build_time: 900_000,
        ..Code::default()
    });
    assert_eq!(
        world.time_until(|world| world.status.last_error.is_some()),
        600_050
    );
    assert!(
        world
            .status
            .last_error
            .as_ref()
            .unwrap()
            .contains("--build-timeout")
    );
}

#[test]
fn new_requests_are_held_only_while_all_in_flight_are_younger_than_a_second() {
    let mut world = serving(Era::Legacy);
    world.call("work", 12_500);
    world.pass(400);
    world.edit(Code::default());
    let call = world.call("work", 0);
    assert_eq!(world.time_until(|world| world.answer(call).is_some()), 600);
    world.pass(11_200);
    assert_eq!(
        world.status.waiting_on.as_deref(),
        Some("tools/call work, 12 s")
    );
}

#[test]
fn a_task_that_nobody_collects_is_polled_by_the_proxy_and_given_a_minute() {
    for era in [Era::Legacy, Era::Modern] {
        let mut world = serving(era);
        world.answer_to("task", 300_000);
        world.edit(Code::default());
        assert!(
            (360_000..364_000).contains(&world.time_to_reload()),
            "{era:?}"
        );
    }
}

#[test]
fn a_modern_task_is_collected_by_the_clients_own_poll() {
    let mut world = serving(Era::Modern);
    let task = world.call("task", 5000);
    world.await_answer(task);
    world.edit(Code::default());
    world.pass(20_000);
    assert!(
        world
            .status
            .waiting_on
            .as_ref()
            .unwrap()
            .contains("not collected")
    );
    world.request("tasks/get", json!({"taskId": task.to_string()}));
    assert!(world.time_to_reload() < 10);
}

#[test]
fn a_call_that_awaits_input_holds_the_reload_for_two_minutes() {
    let mut world = serving(Era::Modern);
    assert!(world.answer_to("ask", 0).contains("input_required"));
    world.edit(Code::default());
    assert!((120_000..121_000).contains(&world.time_to_reload()));
}

#[test]
fn steady_output_on_stderr_postpones_no_reload() {
    let mut world = serving(Era::Legacy);
    world.answer_to("job", 2000);
    world.edit(Code::default());
    let old = *world.processes.keys().next().unwrap();
    for _ in 0..26 {
        world.print(old, "still here\n");
        world.pass(100);
    }
    assert_eq!(world.status.reloads, 1);
}

#[test]
fn crashes_that_are_spread_out_never_stop_the_restarts() {
    let mut world = serving(Era::Legacy);
    for _ in 0..20 {
        assert!(world.answer_to("crash", 0).contains("logMcpRestarted: "));
        world.pass(12_001);
        assert!(world.serving().is_some());
    }
    assert_eq!(world.status.reloads, 0);
}

#[test]
fn restarts_that_hang_come_to_an_end_too() {
    let mut world = serving(Era::Legacy);
    world.edit(with_bug(Bug::Hangs));
    world.pass(60_000);
    world.answer_to("crash", 0);
    world.pass(3_600_000);
    assert_eq!((world.starts, world.status.state), (7, State::Down));
}

#[test]
fn after_a_crash_the_last_good_build_runs_and_still_says_why_it_is_old() {
    let mut world = serving_with(building(), Era::Legacy);
    world.edit(with_bug(Bug::FailsToBuild));
    world.answer_to("crash", 0);
    let answer = world.answer_to("work", 0);
    assert!(
        answer.contains("crashed") && answer.contains("the build failed"),
        "{answer}"
    );
    assert_eq!(
        (world.status.reloads, world.status.state),
        (0, State::Stale)
    );
}

#[test]
fn a_first_child_that_is_not_up_in_twenty_seconds_is_stood_in_for_and_takes_over_later() {
    for probes in [false, true] {
        let mut world = World::new(
            settings(),
            Era::Legacy,
            Code {
                start_time: 25_000,
                ..Code::default()
            },
        );
        world.connect(probes);
        assert_eq!((world.now, world.era), (20_000, Era::Legacy));
        let list = world.request("tools/list", json!({}));
        assert!(
            world
                .await_answer(list)
                .contains("still building or starting")
        );

        // With the probe, it has locked on the modern era, and is started again.
        world.time_until(|world| world.serving().is_some());
        assert_eq!(
            (world.starts, &world.status.last_error),
            (1 + usize::from(probes), &None)
        );
        assert_eq!(
            world.oracle.notifications[0]["method"],
            "notifications/tools/list_changed"
        );
        assert!(world.answer_to("work", 0).contains("only_in_0, work"));
    }
}

#[test]
fn the_third_start_in_a_row_runs_to_its_end() {
    let mut world = serving(Era::Legacy);
    for file in ["a.js", "b.js", "c.js", "d.js"] {
        world.save(
            file,
            Code {
                start_time: 1000,
                ..Code::default()
            },
            0,
        );
        world.pass(500);
    }
    world.time_to_reload();
    assert_eq!(world.serving().unwrap().code.version, 3);
    world.time_to_reload();
    assert_eq!(
        (world.serving().unwrap().code.version, world.starts),
        (4, 5)
    );
}

#[test]
fn a_file_that_each_start_writes_reloads_once_for_each_call_until_a_start_leaves_it_alone() {
    let mut world = serving(Era::Legacy);
    world.edit(Code {
        writes_own_file: true,
        ..Code::default()
    });
    world.pass(60_000);
    assert_eq!(world.starts, 4);
    let announcements = world.oracle.notifications.len();
    assert!(world.answer_to("work", 0).contains("--ignore generated.js"));
    world.pass(60_000);
    assert_eq!(world.starts, 5);
    world.request("tools/list", json!({}));
    world.pass(60_000);
    assert_eq!(
        (world.starts, world.oracle.notifications.len()),
        (6, announcements)
    );

    world.edit(Code::default());
    world.pass(60_000);
    world.save("generated.js", Code::default(), 0);
    assert!(world.time_to_reload() < 100);
}

#[test]
fn files_with_ever_new_names_cannot_keep_the_server_reloading() {
    let mut world = serving(Era::Legacy);
    let mut starts = 0;
    while world.starts > starts && starts < 100 {
        starts = world.starts;
        world.save(&format!("cache-{starts}.js"), Code::default(), 0);
        world.pass(200);
    }
    assert_eq!(starts, 11);
}

#[test]
fn quick_saves_of_one_file_are_not_blamed_on_the_server() {
    for (saves, interval) in (1..30).flat_map(|saves| [(saves, 400), (saves, 1500)]) {
        let mut world = serving(Era::Legacy);
        for _ in 0..saves {
            world.edit(Code::default());
            world.pass(interval);
        }
        let answer = world.answer_to("work", 0);
        assert!(
            !(answer + &world.log.concat()).contains("--ignore"),
            "{saves} saves, {interval} ms apart"
        );
        assert_eq!(world.serving().unwrap().code.version, saves);
    }
}

#[test]
fn a_first_start_gets_the_builds_limit_unless_newer_code_waits() {
    let slow = |start_time| Code {
        start_time,
        ..Code::default()
    };
    let mut world = World::new(settings(), Era::Legacy, slow(400_000));
    world.connect(false);
    world.time_until(|world| world.serving().is_some());
    assert_eq!((world.starts, &world.status.last_error), (1, &None));

    let mut world = World::new(settings(), Era::Legacy, with_bug(Bug::Hangs));
    world.connect(false);
    for (file, code) in [
        ("a.js", with_bug(Bug::Hangs)),
        ("b.js", with_bug(Bug::Hangs)),
        ("c.js", slow(0)),
    ] {
        world.save(file, code, 0);
        world.pass(5000);
    }
    assert!(world.time_until(|world| world.serving().is_some()) < 30_000);
}

#[test]
fn a_swap_waits_for_the_roots_but_for_two_seconds_at_most() {
    for (roots_time, wait, awaits_roots) in [(300, 400..410, false), (60_000, 2000..2010, true)] {
        let mut world = serving(Era::Legacy);
        world.roots_time = roots_time;
        world.edit(Code {
            asks_for_roots: true,
            ..Code::default()
        });
        let call = world.call("work", 0);
        assert!(wait.contains(&world.time_until(|world| world.answer(call).is_some())));
        assert_eq!(
            world.answer(call).unwrap()["result"]["awaitsRoots"],
            awaits_roots
        );
    }
}

#[test]
fn a_tool_that_comes_late_is_waited_for_only_on_a_server_that_has_had_one() {
    let late = Code {
        adds_tool_late: true,
        ..Code::default()
    };
    let mut world = World::new(settings(), Era::Legacy, late);
    world.connect(false);
    world.request("tools/list", json!({}));
    world.pass(10_000);
    world.edit(late);
    assert!(!world.answer_to("work", 0).contains("late"));

    let mut world = serving(Era::Legacy);
    world.edit(Code::default());
    world.call("work", 0);
    assert!(world.time_to_reload() < 5);
}

#[test]
fn a_listen_that_is_ended_again_and_again_is_opened_once_a_second() {
    let mut world = serving(Era::Modern);
    for wait in [0..5, 990..1005, 990..1005] {
        world.end_listens();
        assert!(
            wait.contains(&world.time_until(|world| !world.serving().unwrap().listens.is_empty()))
        );
        world.pass(3);
    }
}

#[test]
fn a_call_is_not_sent_to_a_hung_server_and_is_told_so_at_fifty_seconds() {
    let mut world = serving(Era::Legacy);
    world.call("hang", 600_000);
    world.pass(2000);
    world.edit(Code::default());
    let call = world.call("work", 0);
    assert_eq!(
        world.time_until(|world| world.answer(call).is_some()),
        50_000
    );
    assert!(
        world
            .await_answer(call)
            .contains("waits on tools/call hang")
    );
    assert_eq!(world.oracle.requests[&call].ran_on, None);
}

#[test]
fn a_server_that_falls_silent_behind_its_own_watcher_leaves_no_call_hanging() {
    let own_watcher = OwnWatcher::of(&launch::read(&["bun", "--hot"], Path::new("")));
    let mut world = serving_with(
        Settings {
            own_watcher,
            ..settings()
        },
        Era::Legacy,
    );
    // The oracle would take the end of this call for a broken promise.
    world.oracle.forcing += 1;
    assert!(world.answer_to("work", 100_000).contains("Drop `--hot`"));
    let call = world.call("hang", 600_000);
    assert!(world.time_until(|world| world.answer(call).is_some()) < 35_000);
    assert!(world.answer_to("work", 0).contains("done"));
}

#[test]
fn the_hook_waits_five_seconds_at_most() {
    let mut world = serving(Era::Legacy);
    world.edit(with_bug(Bug::Hangs));
    let id = world.control(None);
    assert_eq!(
        world.time_until(|world| world.control_calls[id].1.is_some()),
        5000
    );
}

#[test]
fn a_forced_reload_that_fails_leaves_the_work_running() {
    let mut world = serving(Era::Legacy);
    let call = world.call("work", 5000);
    world.edit(with_bug(Bug::Exits));
    let id = world.control(Some(true));
    assert!(world.await_answer(call).contains("done"));
    assert!(matches!(&world.control_calls[id].1, Some(Err(cause)) if cause.contains("Traceback")));
}

#[test]
fn a_client_that_connects_late_meets_the_server_itself() {
    let mut world = World::new(settings(), Era::Modern, Code::default());
    world.pass(600_000);
    world.connect(true);
    assert_eq!((world.era, world.starts), (Era::Modern, 1));
}

#[test]
fn a_fix_after_several_broken_saves_is_not_taken_for_a_loop() {
    let mut world = serving(Era::Legacy);
    for _ in 0..4 {
        world.edit(with_bug(Bug::Exits));
        world.pass(1000);
    }
    world.edit(Code::default());
    assert!(world.time_to_reload() < 100);
}

fn preloaded(code: Code) -> World {
    let settings = Settings {
        preload: true,
        ..settings()
    };
    let mut world = World::new(settings, Era::Legacy, code);
    world.connect(false);
    world.pass(10_000);
    world
}

#[test]
fn a_preload_that_breaks_the_first_start_stays_off() {
    let code = Code {
        dislikes_preload: true,
        ..Code::default()
    };
    let mut world = preloaded(code);
    assert_eq!(
        (world.status.state, world.status.errors),
        (State::Serving, 0)
    );
    let why = world.status.preload_off.clone().unwrap();
    assert!(why.contains("(Traceback: broken)") && world.log.contains(&why));
    world.edit(code);
    world.time_to_reload();
    assert_eq!(world.starts, 3);
}

#[test]
fn broken_code_does_not_cost_the_preload() {
    let mut world = preloaded(with_bug(Bug::Exits));
    assert_eq!((world.starts, world.status.errors), (2, 1));
    world.edit(Code::default());
    world.pass(10_000);
    assert_eq!((world.starts, &world.status.preload_off), (3, &None));

    // From now on, only output that shows the preload earns a second start.
    world.edit(with_bug(Bug::Exits));
    world.pass(10_000);
    assert_eq!((world.starts, world.status.errors), (4, 2));
}

fn storing(storage: Storage, preload: bool) -> (World, Code) {
    let settings = Settings {
        preload,
        stateless: false,
        ..settings()
    };
    let code = Code {
        storage,
        start_time: 100,
        ..Code::default()
    };
    let mut world = World::new(settings, Era::Legacy, code);
    world.connect(false);
    world.pass(10_000);
    (world, code)
}

#[test]
fn a_server_starts_twice_only_if_its_data_has_changed_or_is_unknown() {
    for (storage, has_report, starts, waits) in [
        (Storage::None, true, 1, false),
        (Storage::Reads, true, 1, true),
        (Storage::SavesOnExit, true, 2, true),
        (Storage::None, false, 2, true),
    ] {
        let (mut world, code) = storing(storage, has_report);
        world.edit(code);
        world.time_to_reload();
        let told = world.status.last_reload.as_ref().unwrap().to_string();
        assert_eq!(world.starts, 1 + starts, "{storage:?}");
        assert_eq!(told.contains("started twice"), starts == 2, "{told}");
        assert_eq!(!told.contains("exit 0 ms"), waits, "{told}");
    }
}

#[test]
fn the_old_server_is_not_stopped_while_untried_code_is_on_disk() {
    for has_report in [true, false] {
        let (mut world, code) = storing(Storage::SavesOnExit, has_report);
        // The third start in a row is not abandoned for the edit that comes during it.
        for bug in [None, None, None, Some(Bug::Exits)] {
            world.edit(Code { bug, ..code });
            world.pass(80);
        }
        world.pass(10_000);
        assert_eq!((world.serving().unwrap().code.version, world.saves), (0, 0));
    }
}

#[test]
fn a_call_that_a_bridged_server_never_got_reaches_a_modern_one_as_it_came() {
    let mut world = World::new(settings(), Era::Modern, with_bug(Bug::Exits));
    world.pass(100);
    world.connect(true);
    // One more start, since only a child with an even number gives back what it has not read.
    world.edit(Code {
        start_time: 1_000,
        ..Code::default()
    });
    world.pass(100);
    world.edit(Code {
        dies_on_probe: true,
        ..Code::default()
    });
    world.pass(30_000);
    assert_eq!(world.serving().unwrap().era, Some(Era::Legacy));

    // After a failure, a new server is offered the modern era again.
    world.edit(with_bug(Bug::Exits));
    world.pass(1_000);
    // A slow start holds both calls, and the pause sends them to the old server together.
    world.edit(Code {
        start_time: 1_000,
        ..Code::default()
    });
    world.pass(100);
    world.call("crash", 0);
    let queued = world.call("work", 0);
    world.set_paused(true);
    assert!(world.await_answer(queued).contains("result"));
    assert_eq!(world.serving().unwrap().era, Some(Era::Modern));
}
