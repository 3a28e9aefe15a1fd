//! Time and memory at the usual size of a job, and at ten times that.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::contender::Contender::Proxy;
use super::project::{Project, Projects};
use super::report::{Report, Samples, table};
use super::session::{Session, echo};
use super::usage::Usage;

/// Ten, with room for noise and for outgrowing a cache. Quadratic work would show as a hundred.
const LINEAR: f64 = 15.0;
const REPEATS: usize = 9;

/// Does a job of some size, and returns the session that did it and the times that it took.
type Job = fn(&Project, usize) -> Result<(Session, Samples)>;

pub fn tenfold(_: &Projects, report: &mut Report) -> Result<()> {
    table("Growth", "Job | Size | Median, ms | Peak resident, MiB");
    let jobs: [(&str, usize, Job); 6] = [
        ("files watched", 1_000, watch),
        ("bytes in a message", 1_000_000, carry),
        ("requests in flight", 1_000, keep_in_flight),
        ("tasks", 1_000, start_tasks),
        ("finished job files", 1_000, pass_job_files),
        ("reloads", 100, reload),
    ];
    for (name, usual, job) in jobs {
        let measure = |size| {
            let project = Project::new(20, 0)?;
            let (session, times) = job(&project, size)?;
            let (time, memory) = (times.median_ms(), Usage::of(&session)?.peak_memory);
            println!("| {name} | {size} | {time:.1} | {memory:.1} |");
            anyhow::Ok((time, memory))
        };
        let (usual, tenfold) = (measure(usual)?, measure(usual * 10)?);
        report.at_most(
            format!("Time for ten times the {name}"),
            tenfold.0 / usual.0,
            LINEAR,
            "×",
        );
        report.at_most(
            format!("Memory for ten times the {name}"),
            tenfold.1 / usual.1,
            10.0,
            "×",
        );
    }
    Ok(())
}

/// From the start until the proxy reports that it watches every file.
fn watch(project: &Project, files: usize) -> Result<(Session, Samples)> {
    project.add_sources(files)?;
    let mut times = Samples::default();
    let mut start = || {
        let began = Instant::now();
        let session = Session::of(Proxy, project)?;
        let path = project
            .state_root()
            .join(format!("{}/reload.json", session.pid()));
        let state = || serde_json::from_slice::<Value>(&fs::read(&path).ok()?).ok();
        while state().and_then(|state| state["watching"]["files"].as_u64()) < Some(files as u64) {
            ensure!(
                began.elapsed().as_secs() < 10,
                "the files were never watched"
            );
            sleep(Duration::from_millis(1));
        }
        times.push(began.elapsed());
        Ok(session)
    };
    (1..REPEATS).try_for_each(|_| start().map(drop))?;
    Ok((start()?, times))
}

fn carry(project: &Project, bytes: usize) -> Result<(Session, Samples)> {
    let params = echo(bytes);
    repeat(project, REPEATS, |session| session.round_trip(&params))
}

fn keep_in_flight(project: &Project, count: usize) -> Result<(Session, Samples)> {
    let params = format!(r#"{{"name":"gather","arguments":{{"count":{count}}}}}"#);
    repeat(project, REPEATS, |session| session.pipeline(&params, count))
}

fn start_tasks(project: &Project, count: usize) -> Result<(Session, Samples)> {
    let (mut session, mut times) = (Session::of(Proxy, project)?, Samples::default());
    for _ in 0..REPEATS {
        session = Session::of(Proxy, project)?;
        times.push(session.pipeline(r#"{"name":"task","task":{}}"#, count)?);
    }
    Ok((session, times))
}

/// A thousand calls, which must not read the job files, and a reload, which does.
fn pass_job_files(project: &Project, count: usize) -> Result<(Session, Samples)> {
    let (mut session, mut times) = (Session::of(Proxy, project)?, Samples::default());
    let folder = project.state_root().join(format!("{}/jobs", session.pid()));
    for number in 0..count {
        fs::write(
            folder.join(format!("{number}.json")),
            r#"{"pid":1,"status":"done"}"#,
        )?;
    }
    for _ in 0..REPEATS {
        let calls: Result<Duration> = (0..1000).map(|_| session.round_trip(&echo(100))).sum();
        times.push(calls? + session.save_to_answer(project)?);
        session.skip_late_answers()?;
    }
    Ok((session, times))
}

fn reload(project: &Project, count: usize) -> Result<(Session, Samples)> {
    repeat(project, 1, |session| {
        (0..count).map(|_| session.save_to_answer(project)).sum()
    })
}

fn repeat(
    project: &Project,
    repeats: usize,
    job: impl Fn(&mut Session) -> Result<Duration>,
) -> Result<(Session, Samples)> {
    let (mut session, mut times) = (Session::of(Proxy, project)?, Samples::default());
    for _ in 0..repeats {
        times.push(job(&mut session)?);
    }
    Ok((session, times))
}
