//! Hands each line of a run to the program that printed it, and says what the line means.

use std::ops::{Deref, DerefMut};

use super::lines::{self, Meaning, Reading};
use super::presets::Serves;
use super::program::Program;
use super::recognise::Recognised;

/// Output can hold any number of things that look like labels.
const MAX_PROGRAMS: usize = 32;

/// The first program is the one whose lines have no label.
pub(super) struct Programs {
    list: Vec<Program>,
    is_shared: bool,
}

/// What one line turned out to be.
pub(super) struct Line {
    /// The index of the program that printed it.
    pub(super) program: usize,
    pub(super) reading: Option<Reading>,
    pub(super) is_banner: bool,
    /// It showed a program or a preset that was not known before.
    pub(super) is_first_sign: bool,
}

impl Programs {
    pub(super) fn new(command: &Recognised) -> Self {
        let mut unlabelled = Program::new("");
        if !command.is_shared() {
            command
                .presets
                .iter()
                .for_each(|preset| unlabelled.adopt(preset));
        }
        Self {
            list: vec![unlabelled],
            is_shared: command.is_shared(),
        }
    }

    /// Whether several programs run side by side, by the command or by the labels in its output.
    pub(super) fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub(super) fn read(&mut self, text: &str, command: &Recognised) -> Line {
        let known = self.list.len();
        let index = self.index_for(text);
        let mut is_first_sign = self.list.len() > known;
        let program = &mut self.list[index];
        let mut readings = lines::readings(text);
        for &(meaning, preset) in &readings {
            if meaning == Meaning::Sign && preset.is_none() {
                program.set_watches();
            }
            let Some(preset) = preset.filter(|preset| !program.runs(preset)) else {
                continue;
            };
            // The command's own row knows best how the framework is run.
            let expected = command.presets.iter().find(|it| it.name == preset.name);
            // Frameworks share words such as `Local:`, so one is enough for a program.
            let is_expected_here = expected.is_some() && program.presets().is_empty();
            if meaning == Meaning::Sign || is_expected_here {
                program.adopt(expected.unwrap_or(&preset));
                is_first_sign = true;
            }
        }
        readings.retain(|(_, preset)| preset.is_none_or(|preset| program.runs(preset)));
        let is_banner = readings
            .iter()
            .any(|(meaning, _)| *meaning == Meaning::Banner);
        readings.retain(|(meaning, _)| *meaning < Meaning::Banner);
        // Such a server stays up, and compiles the file again when it is next asked for it.
        let is_mixed = self.is_shared && index == 0;
        if program.serves(Serves::PagesOnRequest) && !is_mixed {
            for (meaning, preset) in &mut readings {
                if *meaning == Meaning::Failed && preset.is_none() {
                    *meaning = Meaning::PageError;
                }
            }
        }
        Line {
            program: index,
            reading: readings
                .into_iter()
                .min_by_key(|(meaning, preset)| (*meaning, preset.is_none())),
            is_banner,
            is_first_sign,
        }
    }

    fn index_for(&mut self, text: &str) -> usize {
        let label = match lines::label(text) {
            None if self.is_shared => lines::named_label(text),
            label => label,
        };
        let Some(label) = label else { return 0 };
        if let Some(index) = self
            .list
            .iter()
            .position(|program| program.label() == label)
        {
            return index;
        }
        // Labels are not looked for once the one program of a command is known.
        let has_sole_program = !self.is_shared && !self.list[0].presets().is_empty();
        if has_sole_program || self.list.len() == MAX_PROGRAMS {
            return 0;
        }
        self.is_shared = true;
        self.list.push(Program::new(label));
        self.list.len() - 1
    }
}

impl Deref for Programs {
    type Target = [Program];

    fn deref(&self) -> &[Program] {
        &self.list
    }
}

impl DerefMut for Programs {
    fn deref_mut(&mut self) -> &mut [Program] {
        &mut self.list
    }
}
