//! Memory, handles and idle CPU.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::contender::Contender::{self, Direct, Proxy};
use super::project::{Project, Projects};
use super::report::{Report, table};
use super::session::{Session, echo};
use super::speed::SETTLE;
use super::usage::Usage;

/// What counts as flat, in MiB: code that runs for the first time is paged in.
const FLAT: f64 = 0.5;
/// This takes in many rescans of the small project, but none of the big tree.
const IDLE: Duration = Duration::from_secs(70);

/// One session runs at a time: pages shared with a second would halve in the proportional set size.
pub fn memory(projects: &Projects, report: &mut Report) -> Result<()> {
    table(
        "Memory",
        "Through | When | PSS, MiB | Threads | Descriptors | Zombies | State files",
    );
    let project = &projects.small;
    for contender in Contender::installed() {
        if contender != Direct && contender != Proxy {
            row(
                contender,
                "connected",
                &Session::of(contender, project)?,
                project,
            )?;
        }
    }
    let big = projects.big()?;
    let (in_big_tree, _) = row(Proxy, "connected, big tree", &Session::of(Proxy, big)?, big)?;

    let mut session = Session::of(Proxy, project)?;
    let mut after = |when, times, step: &dyn Fn(&mut Session) -> Result<Duration>| {
        (0..times).try_for_each(|_| step(&mut session).map(drop))?;
        row(Proxy, when, &session, project)
    };
    let hundred_calls = |session: &mut Session| session.pipeline(&echo(100), 100);
    let reload = |session: &mut Session| session.save_to_answer(project);
    let (start, _) = after("after 100 calls", 1, &hundred_calls)?;
    let (called, _) = after("after 1,000,000 calls", 9_999, &hundred_calls)?;
    let (reloaded, few) = after("then 10 reloads", 10, &reload)?;
    let (worn, many) = after("then 1,000 reloads", 990, &reload)?;
    let (emptied, _) = after("then a 50 MB call", 1, &|it| {
        it.round_trip(&echo(50_000_000))
    })?;

    let most = [start, called, reloaded, worn, emptied]
        .into_iter()
        .fold(0.0, f64::max);
    report.at_most("Memory, the most at rest", most, 12.0, "MiB");
    report.at_most("Memory: big tree", in_big_tree, 16.0, "MiB");
    report.at_most(
        "Memory gained over 1,000,000 calls",
        called - start,
        FLAT,
        "MiB",
    );
    report.at_most(
        "Memory gained over 1,000 reloads",
        worn - reloaded,
        FLAT,
        "MiB",
    );
    report.at_most(
        "Memory kept after a 50 MB call",
        emptied - worn,
        FLAT,
        "MiB",
    );
    let gained: usize = many
        .into_iter()
        .zip(few)
        .map(|(many, few)| many.saturating_sub(few))
        .sum();
    let name = "Threads, descriptors, zombies and state files gained over 1,000 reloads";
    report.at_most(name, gained as f64, 0.0, "");
    Ok(())
}

/// Prints a session's footprint at rest, and returns its memory and its counts.
fn row(
    contender: Contender,
    when: &str,
    session: &Session,
    project: &Project,
) -> Result<(f64, [usize; 4])> {
    sleep(SETTLE * 2);
    let Usage {
        memory,
        threads,
        descriptors,
        zombies,
        ..
    } = Usage::of(session)?;
    let folders = fs::read_dir(project.state_root())
        .into_iter()
        .flatten()
        .flatten();
    let files = folders
        .flat_map(|folder| fs::read_dir(folder.path()))
        .flatten()
        .count();
    println!(
        "| {contender} | {when} | {memory:.1} | {threads} | {descriptors} | {zombies} | {files} |"
    );
    Ok((memory, [threads, descriptors, zombies, files]))
}

pub fn idle(projects: &Projects, report: &mut Report) -> Result<()> {
    table("Idle", "Project | Through | Share of a core, %");
    let mut sessions = Vec::new();
    for (name, project) in [("small", &projects.small), ("big tree", projects.big()?)] {
        for contender in Contender::installed().into_iter().filter(|it| it.reloads()) {
            sessions.push((name, contender, Session::of(contender, project)?));
        }
    }
    sleep(SETTLE * 5);
    let before = sessions.iter().map(|(.., session)| Usage::of(session));
    let before = before.collect::<Result<Vec<_>>>()?;
    sleep(IDLE);
    for ((name, contender, session), before) in sessions.iter().zip(before) {
        let share = Usage::of(session)?
            .cpu
            .saturating_sub(before.cpu)
            .div_duration_f64(IDLE)
            * 100.0;
        println!("| {name} | {contender} | {share:.3} |");
        if *contender == Proxy {
            report.at_most(format!("Idle: {name}"), share, 0.1, "%");
        }
    }
    Ok(())
}
