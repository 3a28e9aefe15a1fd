//! Round trips, connecting and reloading. Contenders take turns, so that noise hits all alike.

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

const ROUND_TRIP_COLUMNS: &str =
    "Call | Through | Median, µs | 99th percentile, µs | Pipelined, calls/s";

struct Load {
    name: &'static str,
    size: usize,
    calls_per_turn: usize,
    pipelined: usize,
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
    pipelined: 10_000,
    limit: Limit::Microseconds(100.0),
};
const LARGE: Load = Load {
    name: "1 MB",
    size: 1_000_000,
    calls_per_turn: 3,
    pipelined: 20,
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

fn compare(case: &str, load: &Load, timings: Vec<Timing>, report: &mut Report) {
    for (contender, timing) in Contender::installed().into_iter().zip(&timings) {
        let [median, tail] = [50, 99].map(|percent| timing.alone.percentile_ms(percent) * 1e3);
        let rate = 1e3 / timing.pipelined.median_ms();
        println!("| {case} | {contender} | {median:.0} | {tail:.0} | {rate:.0} |");
    }
    let [proxy, relay] = [Proxy, Relay].map(|it| timings[it as usize].alone.median_ms());
    let name = format!("Round trip over the relay's: {case}");
    match load.limit {
        Limit::Microseconds(most) => report.at_most(name, (proxy - relay) * 1e3, most, "µs"),
        Limit::Ratio(most) => report.at_most(name, proxy / relay, most, "×"),
    }
}

/// One contender's time for each call.
#[derive(Clone, Default)]
struct Timing {
    alone: Samples,
    pipelined: Samples,
}

fn time_calls(load: &Load, transport: Transport, project: &Project) -> Result<Vec<Timing>> {
    let (contenders, params) = (Contender::installed(), echo(load.size));
    let mut timings = vec![Timing::default(); contenders.len()];
    for _ in 0..SESSIONS {
        let open = |contender: &Contender| Session::open(&contender.command(), project, transport);
        let mut sessions = contenders.iter().map(open).collect::<Result<Vec<_>>>()?;
        sleep(SETTLE);
        for _ in 0..TURNS {
            for (session, timing) in sessions.iter_mut().zip(&mut timings) {
                for _ in 0..load.calls_per_turn {
                    timing.alone.push(session.round_trip(&params)?);
                }
            }
        }
        for (session, timing) in sessions.iter_mut().zip(&mut timings) {
            let burst = session.pipeline(&params, load.pipelined)?;
            timing.pipelined.push(burst.div_f64(load.pipelined as f64));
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
        let contenders = Contender::installed();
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

pub fn save_to_answer(projects: &Projects, report: &mut Report) -> Result<()> {
    table(
        "Save to answer",
        "Project | Through | Median, ms | Slowest, ms",
    );
    let cases = [("small", &projects.small), ("big tree", projects.big()?)];
    let mut cold_starts = Samples::default();
    let mut medians = [f64::NAN; 2];
    // Two reloaders in one project would both react to a save, so here the projects take turns.
    for contender in Contender::installed().into_iter().filter(|it| it.reloads()) {
        let mut sessions = [
            Session::of(contender, cases[0].1)?,
            Session::of(contender, cases[1].1)?,
        ];
        let mut times = [Samples::default(), Samples::default()];
        sleep(SETTLE * 5);
        for _ in 0..TURNS {
            for ((session, (_, project)), times) in sessions.iter_mut().zip(cases).zip(&mut times) {
                sleep(SETTLE / 4);
                times.push(session.save_to_answer(project)?);
            }
            sleep(SETTLE / 4);
            cold_starts.push(Session::of(Direct, &projects.small)?.connect_time);
        }
        for ((name, _), times) in cases.into_iter().zip(&times) {
            print_times(name, contender, times);
        }
        if contender == Proxy {
            medians = times.map(|times| times.median_ms());
        }
    }
    print_times("a cold start", Direct, &cold_starts);
    let [small, big] = medians;
    report.at_most(
        "Save to answer, over a cold start",
        small - cold_starts.median_ms(),
        15.0,
        "ms",
    );
    report.at_most(
        "Save to answer: big tree, over the small project",
        big - small,
        10.0,
        "ms",
    );
    Ok(())
}

fn print_times(case: &str, contender: Contender, times: &Samples) {
    let [median, slowest] = [50, 100].map(|percent| times.percentile_ms(percent));
    println!("| {case} | {contender} | {median:.1} | {slowest:.1} |");
}
