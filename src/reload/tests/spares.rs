//! A model spare, and the scenarios of warm starts.

use super::server::{Bug, Code, Storage, Time};
use super::world::{World, settings};
use crate::reload::{KeepSpares, Settings};
use crate::secret::CommandName;
use crate::watch::Generation;
use crate::wire::Era;

/// A spare's start takes this long from its release, whatever its imports took.
pub(super) const WARM_START_TIME: Time = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mishap {
    CannotStart,
    ExitsWhileImporting,
    Hangs,
    /// What it has used changes before its release.
    Outdated,
    ExitsWhenReleased,
    /// It finds that the saved code begins with other imports.
    Differs,
}

pub(super) const MISHAPS: [Mishap; 6] = [
    Mishap::CannotStart,
    Mishap::ExitsWhileImporting,
    Mishap::Hangs,
    Mishap::Outdated,
    Mishap::ExitsWhenReleased,
    Mishap::Differs,
];

const SLOW: Code = Code {
    version: 0,
    bug: None,
    build_time: 0,
    start_time: 1000,
    storage: Storage::None,
    holds_port: false,
    dislikes_preload: false,
    dies_on_probe: false,
    writes_own_file: false,
    asks_for_roots: false,
    adds_tool_late: false,
};

fn connected(code: Code, mishap: Option<Mishap>) -> World {
    let settings = Settings {
        preload: true,
        keep_spares: KeepSpares::Always,
        ..settings()
    };
    let mut world = World::new(settings, Era::Legacy, code);
    world.next_mishap = mishap;
    world.connect(false);
    world
}

/// Saves `code`, and returns how long the next call takes.
fn save_to_answer(world: &mut World, code: Code) -> Time {
    let began = world.now;
    world.save("a.js", code, 0);
    let call = world.call("work", 0);
    world.pass_until(60_000, |world| world.answer(call).is_some());
    assert!(world.answer(call).is_some());
    world.now - began
}

fn was_warm(world: &World) -> bool {
    world.status.last_start.as_ref().unwrap().warm
}

#[test]
fn a_save_releases_the_spare_and_another_follows() {
    let mut world = connected(SLOW, None);
    for _ in 0..3 {
        world.pass(2000);
        assert_eq!(world.status.spare.as_deref(), Some("ready"));
        assert!(save_to_answer(&mut world, SLOW) < 50);
        assert!(was_warm(&world));
    }
}

#[test]
fn a_save_at_any_moment_is_no_slower_than_a_cold_start() {
    for pause in [0, 20, 60, 500, 990] {
        let mut world = connected(SLOW, None);
        world.pass(pause);
        assert!(save_to_answer(&mut world, SLOW) < 1020, "after {pause} ms");
    }
}

#[test]
fn each_mishap_costs_one_cold_start_and_no_error() {
    for mishap in MISHAPS {
        let mut world = connected(SLOW, Some(mishap));
        world.pass(10_000);
        assert!(save_to_answer(&mut world, SLOW) < 1050, "{mishap:?}");
        assert_eq!((was_warm(&world), world.status.errors), (false, 0));
        assert_eq!(world.serving().unwrap().code.version, 1);
        world.pass(2000);
        assert!(save_to_answer(&mut world, SLOW) < 50, "{mishap:?}");
    }
}

#[test]
fn a_broken_edit_is_reported_from_a_cold_start_and_its_fix_is_warm() {
    let mut world = connected(SLOW, None);
    world.pass(2000);
    let bug = Some(Bug::Exits);
    assert!(save_to_answer(&mut world, Code { bug, ..SLOW }) >= 1000);
    assert_eq!(world.status.errors, 1);
    world.pass(2000);
    assert!(save_to_answer(&mut world, SLOW) < 50);
}

#[test]
fn a_restart_is_cold_even_if_a_spare_has_just_been_released() {
    let mut world = connected(SLOW, None);
    world.pass(2000);
    world.save("a.js", SLOW, 0);
    world.call("work", 0);
    world.pass(WARM_START_TIME / 2);
    world.control(Some(false));
    world.pass(1500);
    assert_eq!((was_warm(&world), world.status.reloads), (false, 1));
}

#[test]
fn a_server_that_holds_a_port_gets_a_spare_for_its_trial_too() {
    let code = Code {
        holds_port: true,
        ..SLOW
    };
    let mut world = connected(code, None);
    world.pass(2000);
    save_to_answer(&mut world, code);
    world.pass(10_000);
    assert_eq!(world.status.spare_pids.len(), 2);
    let old = Generation(world.status.child_pid.unwrap().into());
    save_to_answer(&mut world, code);
    assert!(was_warm(&world) && !world.processes.contains_key(&old));
}

fn by_default(build: Option<CommandName>, code: Code) -> World {
    let settings = Settings {
        preload: true,
        keep_spares: KeepSpares::WhileEditing,
        build,
        ..settings()
    };
    let mut world = World::new(settings, Era::Legacy, code);
    world.connect(false);
    world.pass(60_000);
    world
}

#[test]
fn by_default_a_spare_is_kept_from_a_reload_until_a_quarter_of_an_hour_passes_with_none() {
    let mut world = by_default(None, SLOW);
    assert_eq!((world.processes.len(), &world.status.spare), (1, &None));
    assert!(save_to_answer(&mut world, SLOW) >= 1000);
    world.pass(14 * 60_000);
    assert!(save_to_answer(&mut world, SLOW) < 50);
    world.pass(14 * 60_000);
    assert_eq!(world.processes.len(), 2);
    world.pass(2 * 60_000);
    assert_eq!((world.processes.len(), &world.status.spare), (1, &None));
}

#[test]
fn by_default_no_spare_is_kept_beside_a_build_that_is_most_of_a_reload() {
    let code = Code {
        build_time: 7000,
        ..SLOW
    };
    let mut world = by_default(Some(CommandName::of(&["tsc"])), code);
    for _ in 0..2 {
        world.save("src/index.ts", code, 0);
        world.pass(60_000);
    }
    assert_eq!(world.processes.len(), 1);
    assert!(world.status.spare.as_ref().unwrap().contains("a fifth"));
    assert_eq!(world.status.spare_ends_at.as_deref(), Some("a.js:9"));
    let hints = world.log.iter().filter(|it| it.contains("init --sources"));
    assert_eq!(hints.count(), 1);
}

#[test]
fn a_start_that_gained_little_is_not_called_warm() {
    let quick = Code {
        start_time: 1,
        ..SLOW
    };
    let mut world = connected(quick, None);
    world.pass(2000);
    save_to_answer(&mut world, quick);
    let start = world.status.last_start.as_ref().unwrap().to_string();
    assert!(
        start.starts_with("cold") && start.contains("a fifth"),
        "{start}"
    );
}
