//! Round trips and connecting. Contenders take turns, so that noise hits all alike.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::contender::Contender::{self, Direct, Proxy, Relay};
use super::project::{Project, Projects};
use super::report::{Report, Samples, table};
use super::session::{Session, Transport, echo};

/// Where the scheduler puts a session's processes sways its figures, so several are pooled.
const SESSIONS: usize = 5;
const TURNS: usize = 20;
/// Long enough for a proxy to finish what it does after a start or a reload.
pub const SETTLE: Duration = Duration::from_millis(400);

const ROUND_TRIP_COLUMNS: &str = "Call | Through | Median, µs | 99th percentile, µs";

struct Load {
    name: &'static str,
    size: usize,
    calls_per_turn: usize,
    limit: Limit,
}

/// What a round trip may take beyond the relay's.
enum Limit {
    Microseconds(f64),
    Ratio(f64),
}

const SMALL: Load = Load {
    name: "100 B",
    size: 100,
    calls_per_turn: 100,
    limit: Limit::Microseconds(100.0),
};
const LARGE: Load = Load {
    name: "1 MB",
    size: 1_000_000,
    calls_per_turn: 3,
    limit: Limit::Ratio(1.5),
};

pub fn round_trip(projects: &Projects, report: &mut Report) -> Result<()> {
    table("Round trip", ROUND_TRIP_COLUMNS);
    for load in [SMALL, LARGE] {
        for transport in [Transport::Pipes, Transport::Sockets] {
            let case = format!("{}, {transport}", load.name);
            compare(
                &case,
                &load,
                time_calls(&load, transport, &projects.small)?,
                report,
            );
        }
    }
    Ok(())
}

pub fn round_trip_in_big_tree(projects: &Projects, report: &mut Report) -> Result<()> {
    table("Round trip in the big tree", ROUND_TRIP_COLUMNS);
    let timings = time_calls(&SMALL, Transport::Pipes, projects.big()?)?;
    compare("100 B, pipes, big tree", &SMALL, timings, report);

    // Git ignores these, so only the report makes them inputs.
    let project = Project::new(20, 8_000)?;
    project.load_generated_files()?;
    let timings = time_calls(&SMALL, Transport::Pipes, &project)?;
    compare("100 B, pipes, 4,000 loaded files", &SMALL, timings, report);
    Ok(())
}

fn compare(case: &str, load: &Load, timings: Vec<Samples>, report: &mut Report) {
    for (contender, timing) in Contender::ALL.into_iter().zip(&timings) {
        let [median, tail] = [50, 99].map(|percent| timing.percentile_ms(percent) * 1e3);
        println!("| {case} | {contender} | {median:.0} | {tail:.0} |");
    }
    let [proxy, relay] = [Proxy, Relay].map(|it| timings[it as usize].median_ms());
    let name = format!("Round trip over the relay's: {case}");
    match load.limit {
        Limit::Microseconds(most) => report.at_most(name, (proxy - relay) * 1e3, most, "µs"),
        Limit::Ratio(most) => report.at_most(name, proxy / relay, most, "×"),
    }
}

fn time_calls(load: &Load, transport: Transport, project: &Project) -> Result<Vec<Samples>> {
    let (contenders, params) = (Contender::ALL, echo(load.size));
    let mut timings = vec![Samples::default(); contenders.len()];
    for _ in 0..SESSIONS {
        let open = |contender: &Contender| Session::open(&contender.command(), project, transport);
        let mut sessions = contenders.iter().map(open).collect::<Result<Vec<_>>>()?;
        sleep(SETTLE);
        for _ in 0..TURNS {
            for (session, timing) in sessions.iter_mut().zip(&mut timings) {
                for _ in 0..load.calls_per_turn {
                    timing.push(session.round_trip(&params)?);
                }
            }
        }
    }
    Ok(timings)
}

pub fn connect(projects: &Projects, report: &mut Report) -> Result<()> {
    table("Connect", "Project | Through | Median, ms | Slowest, ms");
    for (name, project, most) in [
        ("small", &projects.small, 15.0),
        ("big tree", projects.big()?, 35.0),
    ] {
        let contenders = Contender::ALL;
        let mut times = vec![Samples::default(); contenders.len()];
        for _ in 0..TURNS {
            for (contender, times) in contenders.iter().zip(&mut times) {
                times.push(Session::of(*contender, project)?.connect_time);
            }
        }
        for (contender, times) in contenders.iter().zip(&times) {
            print_times(name, *contender, times);
        }
        let added = times[Proxy as usize].median_ms() - times[Direct as usize].median_ms();
        report.at_most(format!("Added to connect: {name}"), added, most, "ms");
    }
    Ok(())
}

fn print_times(case: &str, contender: Contender, times: &Samples) {
    let [median, slowest] = [50, 100].map(|percent| times.percentile_ms(percent));
    println!("| {case} | {contender} | {median:.1} | {slowest:.1} |");
}
