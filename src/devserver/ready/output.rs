//! Turns a run's output into signs, and hands each to the program that printed it.

use std::time::Instant;

use super::addresses::Claim;
use super::checks::Mode;
use super::evidence::Evidence;
use super::lines::{self, Meaning, Reading};
use super::port::Port;
use super::presets::{Preset, Serves};
use super::program::Program;
use super::round::{Awaited, Sign};
use crate::devserver::log::LogLine;

/// Output can hold any number of things that look like labels.
const MAX_PROGRAMS: usize = 32;
/// How many of the files and routes that the log has named are requested.
const MAX_NAMED_PATHS: usize = 8;
/// A fragment is looked up in the presets only if it is this short.
const MAX_FRAGMENT_BYTES: usize = 1_000;

impl Evidence {
    /// Reads a line, or a fragment that may not stay in the log: a progress bar's frame, or a line
    /// with no end yet. `entry` makes its log entry, if that is needed. Returns the index of its
    /// program, and what it shows.
    pub(super) fn read(
        &mut self,
        text: &str,
        is_fragment: bool,
        now: Instant,
        entry: impl FnOnce() -> LogLine,
    ) -> Option<(usize, Sign)> {
        let known = if is_fragment && text.len() > MAX_FRAGMENT_BYTES {
            ""
        } else {
            text
        };
        // A question that ends its line is one only if it lists the answers.
        let may_ask = !self.was_ready && (is_fragment || known.ends_with([']', ')']));
        self.prompt = (may_ask && lines::is_prompt(known)).then(|| (known.to_owned(), now));
        let index = self.program_for(known, now);
        let readings = self.readings(index, known);
        let has = |meaning| readings.iter().any(|reading| reading.0 == meaning);
        if !is_fragment && !has(Meaning::Request) {
            self.read_addresses(index, text, has(Meaning::Banner));
        }
        // The line that a fragment becomes, or one that the judge's request causes, is no new match.
        let is_echo = self.ports_of(index).any(|port| port.is_answering(now));
        let program = &mut self.programs[index];
        let is_repeat = is_fragment || (is_echo && !program.round.is_at_work());
        program.traits.has_printed = true;
        // A fragment is read again if it becomes a line, and must not count as two builds.
        let reading = readings
            .first()
            .copied()
            .filter(|(meaning, _)| match meaning {
                Meaning::Ready => !is_fragment || !program.unready.is_empty(),
                other => !is_fragment || matches!(other, Meaning::Failed | Meaning::Building),
            });
        let matches =
            |pattern: &Option<regex::Regex>| pattern.as_ref().is_some_and(|it| it.is_match(text));
        let sign = match reading {
            _ if matches(&self.checks.fail_pattern) => {
                self.has_matched_fail_pattern = true;
                Sign::Erred(entry(), (Meaning::Failed, None))
            }
            _ if !(is_repeat && self.has_matched_pattern) && matches(&self.checks.pattern) => {
                self.has_matched_pattern = true;
                let own = program
                    .presets
                    .iter()
                    .copied()
                    .find(|preset| preset.has_ready_line());
                Sign::Built(
                    reading.and_then(|(_, preset)| preset).or(own),
                    Awaited::Nothing,
                )
            }
            // The output of tests and linters is full of errors, and only their exit counts.
            _ if self.checks.mode == Mode::Exit => return None,
            Some(reading) if reading.0.is_error() => Sign::Erred(entry(), reading),
            Some((Meaning::Building, preset)) => Sign::Began(preset),
            Some((Meaning::Done, _)) => Sign::Done,
            Some(reading @ (Meaning::Ready | Meaning::Built, _)) => {
                self.read_success(index, reading, text)?
            }
            _ => {
                let error = program.round.error.as_mut().filter(|_| !is_fragment);
                let is_of_error = error.is_some_and(|error| error.follow(text, now, entry));
                (!is_of_error && !has(Meaning::Request)).then_some(Sign::Stirred)?
            }
        };
        Some((index, sign))
    }

    fn read_addresses(&mut self, index: usize, text: &str, is_banner: bool) {
        if self.addresses.read(text, index, is_banner) {
            self.programs[index].traits.says_it_listens = true;
            for port in self.ports.iter_mut().filter(|port| port.owner.is_some()) {
                port.owner = self.addresses.owner(port.number()).or(port.owner);
            }
        }
    }

    fn read_success(
        &mut self,
        index: usize,
        (meaning, preset): Reading,
        text: &str,
    ) -> Option<Sign> {
        let serves = preset.map_or(Serves::Nothing, |preset| preset.serves);
        if serves == Serves::PagesOnRequest {
            let (named, paths) = (&mut self.named_paths, lines::named_paths(text));
            named.retain(|(_, known)| !paths.contains(known));
            named.extend(paths.into_iter().map(|path| (index, path)));
            named.drain(..named.len().saturating_sub(MAX_NAMED_PATHS));
        }
        let is_building = matches!(
            self.programs[index].round.awaits,
            Awaited::Build | Awaited::Guess
        );
        let is_own_server =
            |port: &Port| self.addresses.claim(port.number()) != Some(Claim::Banner);
        let awaits = match serves {
            // Such a server may print its line when it already answers.
            Serves::Http if meaning == Meaning::Built && !is_building => return None,
            _ if !self.was_ready => Awaited::Server,
            // A server may now be restarted with what was compiled.
            Serves::Nothing if self.ports_of(index).any(is_own_server) => Awaited::Guess,
            _ => Awaited::Nothing,
        };
        Some(Sign::Built(preset, awaits))
    }

    /// What `text` means for this program, gravest first. It adopts any preset that the text shows.
    fn readings(&mut self, index: usize, text: &str) -> Vec<Reading> {
        let (mut readings, is_mixed) = (lines::readings(text), self.is_mixed(index));
        let program = &mut self.programs[index];
        for &(meaning, preset) in &readings {
            let Some(preset) = preset else {
                program.traits.watches |= meaning == Meaning::Signature;
                continue;
            };
            // The command's own row knows best how the framework is run.
            let expected = self
                .checks
                .command
                .presets
                .iter()
                .find(|it| it.name == preset.name);
            // Frameworks share words such as `Local:`, so one is enough for a program.
            if meaning == Meaning::Signature || (expected.is_some() && program.presets.is_empty()) {
                program.adopt(expected.unwrap_or(&preset));
            }
        }
        readings.retain(|(_, preset)| preset.is_none_or(|preset: &Preset| program.runs(preset)));
        // Such a server stays up, and compiles the file again when it is next asked for it.
        if program.serves(Serves::PagesOnRequest) && !is_mixed {
            for (meaning, _) in readings.iter_mut().filter(|(_, preset)| preset.is_none()) {
                if matches!(meaning, Meaning::Failed | Meaning::Broken) {
                    *meaning = Meaning::PageError;
                }
            }
        }
        readings.sort_by_key(|(meaning, preset)| (*meaning, preset.is_none()));
        readings
    }

    fn program_for(&mut self, text: &str, now: Instant) -> usize {
        let Some(label) = lines::label(text, self.is_shared) else {
            return 0;
        };
        if let Some(index) = self.programs.iter().position(|it| it.label == label) {
            return index;
        }
        // Labels are not looked for once the one program of a command is known.
        let has_sole_program = !self.is_shared && !self.programs[0].presets.is_empty();
        if has_sole_program || self.programs.len() == MAX_PROGRAMS {
            return 0;
        }
        self.is_shared = true;
        self.programs.push(Program::new(label, now));
        self.programs.len() - 1
    }
}
