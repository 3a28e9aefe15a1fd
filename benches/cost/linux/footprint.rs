//! Memory and idle CPU.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::contender::Contender::Proxy;
use super::project::Projects;
use super::report::Report;
use super::session::{Session, echo};
use super::speed::SETTLE;
use super::usage::Usage;

/// This takes in many rescans of the small project, but none of the big tree.
const IDLE: Duration = Duration::from_secs(70);

/// One session runs at a time: pages shared with a second would halve in the proportional set size.
pub fn memory(projects: &Projects, report: &mut Report) -> Result<()> {
    let mut measure = |when, session: &Session, most| {
        sleep(SETTLE * 2);
        let memory = Usage::of(session)?.memory;
        report.at_most(format!("Memory: {when}"), memory, most, "MiB");
        anyhow::Ok(())
    };
    measure("big tree", &Session::of(Proxy, projects.big()?)?, 16.0)?;

    let mut session = Session::of(Proxy, &projects.small)?;
    measure("connected", &session, 12.0)?;
    for _ in 0..10_000 {
        session.pipeline(&echo(100), 100)?;
    }
    for _ in 0..1_000 {
        session.save_to_answer(&projects.small)?;
    }
    measure("after 1,000,000 calls and 1,000 reloads", &session, 12.0)?;
    session.round_trip(&echo(50_000_000))?;
    measure("then a 50 MB call", &session, 12.0)
}

pub fn idle(projects: &Projects, report: &mut Report) -> Result<()> {
    let sessions = [
        ("small", Session::of(Proxy, &projects.small)?),
        ("big tree", Session::of(Proxy, projects.big()?)?),
    ];
    sleep(SETTLE * 5);
    let before = sessions.each_ref().map(|(_, session)| Usage::of(session));
    sleep(IDLE);
    for ((name, session), before) in sessions.iter().zip(before) {
        let used = Usage::of(session)?.cpu.saturating_sub(before?.cpu);
        let share = used.div_duration_f64(IDLE) * 100.0;
        report.at_most(format!("Idle: {name}"), share, 0.1, "%");
    }
    Ok(())
}
