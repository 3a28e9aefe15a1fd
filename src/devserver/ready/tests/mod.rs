//! The judge and its waits, on a fake clock.

mod lines;
mod rebuilds;
mod scenarios;
mod simulation;
mod starts;

use crate::devserver::config::Readiness;
use simulation::Simulation;

#[track_caller]
fn play(command: &str, script: &str) {
    Simulation::play(command, Readiness::Unset, script);
}
