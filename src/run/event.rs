//! Progress, notes and finished results, on their way to whoever shows them.

use crate::hub::Watcher;
use crate::load::Activity;
use crate::record::{Nanos, Record, ServerSample};
use crate::results::{AnalysedRun, Collection, Conclusion};
use crate::settings::RunSpec;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

pub enum Event<'a> {
    /// Something that the user should know. Those from before a run are also saved with its result.
    Note(&'a str),
    /// What is happening to the engine, or to a study.
    Step(&'a str),
    /// One of several runs begins.
    NextRun {
        label: &'a str,
        spec: &'a RunSpec,
    },
    /// `requests` is `None` where time, not a count, ends the stage.
    StageBegan {
        name: &'a str,
        requests: Option<u64>,
        /// How long it sends, where that does not depend on the server.
        schedule: Option<Nanos>,
    },
    RequestsEnded {
        records: &'a [Record],
        activity: Activity,
        server: Option<ServerSample>,
    },
    StageEnded,
    /// One of several runs has been analysed. A suite keeps its summary in a file.
    RunEnded {
        run: &'a AnalysedRun,
        summary_file: Option<&'a Path>,
    },
    /// A study's result has been saved, and its page is due.
    StudySaved {
        conclusion: &'a Conclusion,
        page: &'a Path,
        summary_file: Option<&'a Path>,
    },
    /// A suite's state has been saved, and its reports are due. Sweeps are not yet spread.
    SuiteSaved {
        results: &'a Collection,
        folder: &'a Path,
        is_last: bool,
    },
}

pub trait Observer {
    fn see(&mut self, event: Event<'_>);

    /// For downloads and clean-ups, which other threads do.
    fn watcher(&self) -> Arc<dyn Watcher>;

    fn note(&mut self, note: &str) {
        self.see(Event::Note(note));
    }

    fn step(&mut self, words: &str) {
        self.see(Event::Step(words));
    }
}

/// Keeps the notes, and lets all else go.
#[derive(Clone, Default)]
pub struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Watcher for Notes {
    fn begin(&self, _: &str, _: u64, _: Option<u64>) {}

    fn advance(&self, _: u64) {}

    fn end(&self) {}

    fn note(&self, note: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(note.into());
    }
}

impl Observer for Notes {
    fn see(&mut self, event: Event<'_>) {
        if let Event::Note(note) = event {
            Watcher::note(self, note);
        }
    }

    fn watcher(&self) -> Arc<dyn Watcher> {
        Arc::new(self.clone())
    }
}
