//! Finds the running work that keeps the serving child from being replaced.

use std::time::Duration;

use super::child::Server;
use super::context::Context;
use super::event::Action;
use super::timers::Timer;
use crate::explain::{Call, Job, WaitingOn};
use crate::router::lifecycle;

/// While everything in flight is younger than this, new requests are held, so that overlapping
/// short calls cannot starve a reload.
const SHORT_CALL: Duration = Duration::from_secs(1);
const JOB_FILES_INTERVAL: Duration = Duration::from_millis(500);
const MOST_JOB_FILES_NAMED: usize = 5;

#[derive(Default)]
pub(super) struct Work {
    pub(super) job_files: Vec<String>,
    /// Nothing has happened since `job_files` was listed.
    pub(super) is_listing_current: bool,
    /// What the last [`Self::look`] found.
    pub(super) waiting_on: Option<WaitingOn>,
}

/// The job files have been asked for, and nothing can be decided until they are listed.
pub(super) struct AwaitingJobFiles;

impl Work {
    /// The running work, if it is a job or a long call. New requests then go to the old child.
    pub(super) fn waiting_long_on(&self) -> Option<&WaitingOn> {
        self.waiting_on.as_ref().filter(|work| {
            !work.jobs.is_empty() || work.call.iter().any(|call| call.age >= SHORT_CALL)
        })
    }

    /// No reload needs the serving child to be idle.
    pub(super) fn stop_looking(&mut self, cx: &mut Context) {
        self.waiting_on = None;
        cx.timers.stop(Timer::JobFiles);
        cx.timers.stop(Timer::CallAge);
    }

    pub(super) fn look(
        &mut self,
        cx: &mut Context,
        server: &mut Server,
    ) -> Result<(), AwaitingJobFiles> {
        let now = cx.timers.now();
        let job = lifecycle::running_job(&mut cx.client, &mut server.link, now);
        server.link.stop_waiting_for_doubtful(now);
        let call = server.link.oldest_in_flight();
        if cx.timers.has_expired(Timer::JobFiles) {
            cx.timers.stop(Timer::JobFiles);
            self.is_listing_current = false;
        }
        // While other work keeps the reload waiting, a new job file can wait for the timer.
        let can_wait = (job.is_some() || call.is_some())
            && self.job_files.is_empty()
            && cx.timers.is_running(Timer::JobFiles);
        if let Some(child_pid) = server.child.pid
            && !(self.is_listing_current || can_wait)
        {
            cx.act(Action::ListJobs { child_pid });
            return Err(AwaitingJobFiles);
        }

        let files = self.job_files.iter().take(MOST_JOB_FILES_NAMED);
        let files = files.map(|name| Job::File { name: name.clone() });
        let jobs: Vec<Job> = files.chain(job).collect();
        if jobs.is_empty() && call.is_none() {
            self.stop_looking(cx);
            return Ok(());
        }
        cx.timers
            .start_if_stopped(Timer::JobFiles, JOB_FILES_INTERVAL);
        let next_second =
            |since| since + Duration::from_secs(now.duration_since(since).as_secs() + 1);
        cx.timers
            .set(Timer::CallAge, call.map(|(_, since)| next_second(since)));
        let call = call.map(|(label, since)| Call {
            label: label.to_owned(),
            age: now - since,
        });
        let call = call.filter(|call| jobs.is_empty() || call.age >= SHORT_CALL);
        self.waiting_on = Some(WaitingOn { jobs, call });
        Ok(())
    }
}
