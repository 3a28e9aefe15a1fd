//! One program behind a command, which takes each sign into its present round.
//!
//! Invariant: an error lasts as long as its round, and only [`Program::begin_round`] ends that.

use std::time::Instant;

use super::delays::{INSTANT, PATIENCE, QUIET, STALL};
use super::error_output::ErrorOutput;
use super::meaning::Meaning;
use super::presets::{Preset, Serves};
use super::round::{Awaits, Round, Sign};

/// What a program's lines have told of it.
#[derive(Default)]
pub(super) struct Traits {
    pub(super) has_printed: bool,
    /// It has said that it listens, with or without a port.
    pub(super) says_it_listens: bool,
    /// It has told of a good build or start.
    pub(super) has_built: bool,
    /// It has printed both the beginning and the end of a build, so it will do so again.
    pub(super) reports_builds: bool,
    /// It has said that it watches files, or has begun a build.
    pub(super) watches: bool,
    pub(super) is_done: bool,
}

/// Programs are told apart by the labels before their lines. Lines with no label are one program's.
pub(super) struct Program {
    pub(super) label: String,
    pub(super) presets: Vec<&'static Preset>,
    /// The presets whose ready line has yet to come.
    pub(super) unready: Vec<&'static Preset>,
    /// The files and routes that its log has named, oldest first.
    pub(super) named_paths: Vec<String>,
    pub(super) traits: Traits,
    pub(super) round: Round,
    /// When it last stirred, and since when it has done so with no quiet between.
    pub(super) stirred: Instant,
    stirring_since: Instant,
    edited: Instant,
}

impl Program {
    pub(super) fn new(label: &str, now: Instant) -> Self {
        Self {
            label: label.to_owned(),
            presets: Vec::new(),
            unready: Vec::new(),
            named_paths: Vec::new(),
            traits: Traits::default(),
            round: Round::new(now, Awaits::Server),
            stirred: now,
            stirring_since: now,
            edited: now,
        }
    }

    /// `is_echo` says that the program is answering the judge's own request, which is no activity.
    pub(super) fn take(&mut self, sign: Sign, is_echo: bool, now: Instant) {
        let round = &mut self.round;
        let meaning = round.error.as_ref().map(ErrorOutput::meaning);
        match sign {
            Sign::Began(preset) => {
                self.begin_round(Round::new(now, Awaits::Build), now + INSTANT, preset);
                self.round.is_restart = preset.is_some_and(|it| it.serves == Serves::Unknown);
                self.unready.extend(preset.filter(|it| it.has_ready_line()));
                (self.traits.watches, self.traits.is_done) = (true, false);
            }
            Sign::Built(preset, awaits) => {
                self.traits.has_built = true;
                self.traits.reports_builds |= round.awaits == Awaits::Build && preset.is_none();
                self.unready.retain(|it| Some(*it) != preset);
                // A compiler's success does not bring back a program that has crashed.
                let is_compiler = preset.is_some() || awaits != Awaits::Nothing;
                if !(is_compiler && round.is_failing && meaning == Some(Meaning::Crashed)) {
                    self.begin_round(Round::new(now, awaits), now - INSTANT, preset);
                }
            }
            Sign::Done => (round.awaits, self.traits.is_done) = (Awaits::Nothing, true),
            Sign::Erred(line, reading) => match &mut round.error {
                Some(error) if error.continues_at(now) => error.add(line, reading, now),
                Some(error) if round.is_failing && error.meaning() < reading.0 => {}
                slot => {
                    let error = slot.insert(ErrorOutput::new(line, reading, now));
                    (error.is_echo, error.is_repeated) = (is_echo, meaning.is_some());
                }
            },
            Sign::Stirred if is_echo => {}
            Sign::Stirred if now < self.stirred + QUIET => self.stirred = now,
            Sign::Stirred => (self.stirring_since, self.stirred) = (now, now),
            Sign::Restarted(time, awaits) => {
                self.begin_round(Round::new(now, awaits), time - INSTANT, None)
            }
            // A build can fail behind a port that opens all the same.
            Sign::Opened(awaits) if matches!(meaning, Some(Meaning::Failed | Meaning::Broken)) => {
                round.wait_for(awaits, now)
            }
            Sign::Opened(awaits) => self.begin_round(Round::new(now, awaits), now - INSTANT, None),
            // An error from just before is the likely cause.
            Sign::Lost if round.is_up && !round.is_failing => {
                self.begin_round(Round::new(now, Awaits::Server), now - QUIET, None);
            }
            Sign::Lost if round.awaits == Awaits::Build => round.wait_for(Awaits::Build, now),
            Sign::Lost => round.wait_for(Awaits::Server, now),
            Sign::Serving => round.awaits = Awaits::Nothing,
            Sign::Changed if round.precedes(self.edited) => {
                self.begin_round(Round::new(now, Awaits::Nothing), self.edited, None);
            }
            Sign::Changed => (round.awaits, round.is_seen) = (Awaits::Nothing, true),
            Sign::WentQuiet => round.is_quiet = true,
            Sign::Edited(time) => self.edited = time,
        }
        self.follow_edit();
    }

    /// Ends the last round, and with it any error from before `cutoff`. A tool that prints a line for
    /// each good build has to end its own errors: `by` is the one whose line begins the `next`.
    fn begin_round(&mut self, next: Round, cutoff: Instant, by: Option<&Preset>) {
        let last = std::mem::replace(&mut self.round, next);
        let stands = |error: &ErrorOutput| error.latest >= cutoff || error.awaits_other_than(by);
        self.round.error = last.error.filter(stands);
        self.round.is_rebuild = last.is_rebuild || last.concluded.is_some();
        // Short of a new build, a round that came to no verdict goes on, and may lack the latest edit.
        if last.concluded.is_none() && self.round.awaits != Awaits::Build {
            self.round.began = last.began;
        }
    }

    /// Takes whatever follows an edit for a rebuild, since no pattern knows every tool's words.
    fn follow_edit(&mut self) {
        let (round, edited) = (&self.round, self.edited);
        if !round.precedes(edited) {
            return;
        }
        // A program that prints all the time shows nothing by printing after an edit.
        let has_stirred = self.stirred >= edited
            && (edited - PATIENCE..edited + STALL).contains(&self.stirring_since);
        let is_new = |error: &ErrorOutput| (edited..edited + QUIET).contains(&error.began);
        let has_erred = round.is_up && round.error.as_ref().is_some_and(is_new);
        // Such a program would say so if it were building.
        let announces =
            (round.is_rebuild && round.awaits == Awaits::Build) || self.reporter().is_some();
        let awaits = match self.serves(Serves::PagesOnRequest) {
            true => Awaits::Nothing,
            false if (has_stirred || has_erred) && !announces => Awaits::Guess,
            false => return,
        };
        self.begin_round(Round::new(edited, awaits), edited, None);
        self.round.is_seen = false;
    }

    pub(super) fn adopt(&mut self, preset: &'static Preset) {
        if !self.presets.contains(&preset) {
            self.presets.push(preset);
            self.unready
                .extend(Some(preset).filter(|it| it.has_ready_line()));
        }
    }

    /// The one of its presets that prints a line for each good build.
    pub(super) fn reporter(&self) -> Option<&'static Preset> {
        self.presets.iter().copied().find(|it| it.has_ready_line())
    }

    pub(super) fn serves(&self, kind: Serves) -> bool {
        self.presets.iter().any(|preset| preset.serves == kind)
    }

    pub(super) fn speaks_http(&self) -> bool {
        self.presets.iter().any(|preset| preset.speaks_http())
    }

    /// Whether its lines prove it up. Those of a compiler do not, if it also runs what it compiled.
    pub(super) fn is_up_without_port(&self) -> bool {
        self.traits.has_built && !self.serves(Serves::Unknown) && !self.speaks_http()
    }
}
