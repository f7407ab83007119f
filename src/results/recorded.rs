//! Saved results that have their records beside them, for an export.

use super::names::StudyPaths;
use super::reading::{ReadMode, read_run};
use super::run_result::RunResult;
use super::text_file::is_plain_name;
use crate::analysis::{Distribution, Latency, Total};
use crate::error::{Error, Result, require};
use crate::record::{Nanos, Run};
use jiff::Timestamp;
use std::path::{Path, PathBuf};

pub struct RecordedResult {
    pub name: String,
    pub result: RunResult,
    pub path: PathBuf,
    pub records: PathBuf,
}

/// With its requests, which are read for one run at a time.
pub struct RecordedRun<'a> {
    pub name: &'a str,
    pub result: &'a RunResult,
    pub run: Run,
    /// When its first request was due, on its records' clock.
    pub start: Nanos,
    pub duration_s: Option<f64>,
    pub is_streamed: bool,
}

impl RecordedRun<'_> {
    /// With percentiles that its result may not have.
    pub fn distribution(&self, latency: Latency, percents: &[f64]) -> Option<Distribution> {
        latency.over(self.run.records.iter(), percents).filter(|_| self.is_streamed || !latency.needs_stream())
    }

    /// When it began and ended, in UTC.
    pub fn span(&self) -> [String; 2] {
        let start = self.run.facts.wall_origin + self.start;
        let end = start + Nanos::from_secs(self.duration_s.unwrap_or(0.0));
        [start, end].map(|at| Timestamp::from_microsecond(at.0 / 1_000).unwrap_or_default().to_string())
    }
}

impl RecordedResult {
    /// A file's own, or all those of a study or a folder. There is at least one.
    pub fn all_at(path: &Path) -> Result<Vec<Self>> {
        let name = path.display();
        require!(
            !path.to_string_lossy().contains(".records.jsonl") || path.is_dir(),
            "{name} is a run's records; give its result, or make one of a killed run's with `tokpace merge`"
        );
        let all = Self::find(path, "")?;
        require!(
            !all.is_empty(),
            "{name} has no run with records; those come from tokpace's --save-result, and not from --in-process"
        );
        Ok(all)
    }

    fn find(path: &Path, prefix: &str) -> Result<Vec<Self>> {
        if path.is_dir() {
            let listing =
                path.read_dir().map_err(|error| Error::input(format!("cannot read {}: {error}", path.display())))?;
            let mut files = Vec::from_iter(listing.flatten().map(|file| file.path()));
            files.retain(|file| file.extension() == Some("json".as_ref()) && file.is_file());
            files.sort();
            return files.iter().try_fold(Vec::new(), |mut all, file| {
                all.extend(Self::find(file, prefix)?);
                Ok(all)
            });
        }
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let results = RunResult::read(path, ReadMode::FiguresOnly, &mut Vec::new())?;
        let is_alone = results.len() == 1;
        let recorded = |(result, number): (RunResult, u32)| {
            let records = path.with_file_name(result.ours()?.records_file.as_ref().filter(|name| is_plain_name(name))?);
            let name = if is_alone { format!("{prefix}{stem}") } else { format!("{prefix}{stem} ({number})") };
            Some(Self { name, result, path: path.into(), records })
        };
        let own = Vec::from_iter(results.into_iter().zip(1..).filter_map(recorded));
        let runs = StudyPaths::around(path).runs;
        // A link could lead round in a circle.
        let has_runs = runs.symlink_metadata().is_ok_and(|found| found.is_dir());
        if own.is_empty() && has_runs { Self::find(&runs, &format!("{prefix}{stem}/")) } else { Ok(own) }
    }

    pub fn read(&self) -> Result<RecordedRun<'_>> {
        let started = self.result.ours().and_then(|ours| ours.started.as_deref());
        let mut run = read_run(&self.records, started, true)
            .map_err(|why| Error::input(format!("cannot read the records {}: {why}", self.records.display())))?;
        run.records.put_in_plan_order();
        Ok(RecordedRun {
            name: &self.name,
            result: &self.result,
            start: run.records.iter().map(|row| row.due()).min().unwrap_or_default(),
            duration_s: self.result.figure(Total::Duration).or(self.result.figure(Total::ElapsedTime)),
            is_streamed: !self.result.settings().disable_stream,
            run,
        })
    }
}
