//! Runs tokpace's own strategies and statistics on seeded data, and fails if they miss a rate that the manual states.
//!
//! It is a package of its own because millions of trials need an optimised build. Arguments pick among its parts.

mod capacities;
mod comparisons;
mod coverage;
mod diagnoses;
mod engines;
mod executor;
mod histories;
mod plants;
mod predictions;
mod servers;
mod truth;
mod tunables;
mod tunings;

use std::ops::RangeInclusive;
use std::process::ExitCode;

/// Takes what a share is of, the share, and where it must lie.
type Report<'a> = &'a mut dyn FnMut(&str, f64, RangeInclusive<f64>);
type Part = fn(Report);

fn main() -> ExitCode {
    let mut all_hold = true;
    let asked = Vec::from_iter(std::env::args().skip(1));
    if asked == ["--landscapes"] {
        tunings::print_landscapes();
        return ExitCode::SUCCESS;
    }
    let mut report = |what: &str, share: f64, wanted: RangeInclusive<f64>| {
        all_hold &= wanted.contains(&share);
        println!("{:6.1}%  {what}{}", share * 100.0, if wanted.contains(&share) { "" } else { "  MISSED" });
    };
    // `.ci/run` names each of these but the last, which takes too long.
    let parts: [(&str, Part); 8] = [
        ("histories", histories::run),
        ("intervals", coverage::run),
        ("comparisons", comparisons::run),
        ("capacities", capacities::run),
        ("diagnoses", diagnoses::run),
        ("predictions", predictions::run),
        ("tunings", tunings::run),
        ("wide-tunings", tunings::run_wide),
    ];
    if let Some(unknown) = asked.iter().find(|asked| parts.iter().all(|(name, _)| name != asked)) {
        eprintln!("there is no part named {unknown}");
        return ExitCode::FAILURE;
    }
    for (_, run) in parts.iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|asked| asked == name)) {
        run(&mut report);
    }
    if all_hold { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
