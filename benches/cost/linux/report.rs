//! Samples, Markdown tables, and the verdict on each target.

use std::time::Duration;

#[derive(Clone, Default)]
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn push(&mut self, sample: Duration) {
        self.0.push(sample);
    }

    pub fn median_ms(&self) -> f64 {
        self.percentile_ms(50)
    }

    pub fn percentile_ms(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort();
        let rank = (sorted.len() * percent).div_ceil(100).saturating_sub(1);
        sorted
            .get(rank)
            .map_or(f64::NAN, |sample| sample.as_secs_f64() * 1e3)
    }
}

/// Starts a table. `columns` are separated as in a row.
pub fn table(title: &str, columns: &str) {
    let rule = "---:|".repeat(columns.matches('|').count());
    println!("\n## {title}\n\n| {columns} |\n|---|{rule}");
}

#[derive(Default)]
pub struct Report {
    targets: Vec<Target>,
}

struct Target {
    name: String,
    figure: f64,
    limit: f64,
    unit: &'static str,
}

impl Report {
    pub fn at_most(
        &mut self,
        name: impl Into<String>,
        figure: f64,
        limit: f64,
        unit: &'static str,
    ) {
        self.targets.push(Target {
            name: name.into(),
            figure,
            limit,
            unit,
        });
    }

    pub fn finish(self) {
        table("Targets", "Figure | Measured | At most | Holds");
        for Target {
            name,
            figure,
            limit,
            unit,
        } in self.targets
        {
            let verdict = if figure <= limit { "yes" } else { "**no**" };
            println!("| {name} | {figure:.2} {unit} | {limit} {unit} | {verdict} |");
        }
    }
}
