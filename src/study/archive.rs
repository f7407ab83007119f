//! Where the driver keeps the runs of a strategy `S`.

use super::folder::{StudyFolder, mark_as_cut};
use super::order::{Attempt, Order};
use super::strategy::Study;
use crate::error::Result;
use crate::results::Conclusion;
use crate::run::Observer;

pub trait Archive<S: ?Sized> {
    /// Whether it has more runs of an earlier process.
    fn is_recalling(&self) -> bool {
        false
    }

    /// The run, if an earlier process has made it.
    fn recall(&mut self, _: &Order, _: &mut dyn Observer) -> Option<Attempt> {
        None
    }

    /// Says where the run is to save its files.
    fn set_output_paths(&mut self, order: &mut Order, observer: &mut dyn Observer) -> Result<()>;

    /// For an order that is a study.
    fn folder_of_study(&self, _: &Order) -> Option<StudyFolder> {
        None
    }

    /// Puts the run's files where its outcome says.
    fn keep(&mut self, order: &Order, attempt: &Attempt) -> Result<()>;

    /// After each run, so that a kill loses at most the next.
    fn save(&mut self, strategy: &mut S, observer: &mut dyn Observer) -> Result<()>;
}

/// Nothing is saved.
pub struct NoArchive;

impl<S: ?Sized> Archive<S> for NoArchive {
    fn set_output_paths(&mut self, order: &mut Order, _: &mut dyn Observer) -> Result<()> {
        order.spec.output.save_result = false;
        Ok(())
    }

    fn keep(&mut self, _: &Order, _: &Attempt) -> Result<()> {
        Ok(())
    }

    fn save(&mut self, _: &mut S, _: &mut dyn Observer) -> Result<()> {
        Ok(())
    }
}

impl Archive<dyn Study> for StudyFolder {
    fn is_recalling(&self) -> bool {
        self.has_kept_runs()
    }

    fn recall(&mut self, order: &Order, _: &mut dyn Observer) -> Option<Attempt> {
        self.kept_run(order)
    }

    fn set_output_paths(&mut self, order: &mut Order, observer: &mut dyn Observer) -> Result<()> {
        self.stop_recalling(observer)?;
        self.set_paths_of_run(order);
        Ok(())
    }

    fn keep(&mut self, order: &Order, attempt: &Attempt) -> Result<()> {
        match attempt {
            Ok(run) => self.add_run(order, run),
            Err(setback) => {
                setback.partial.iter().flat_map(|run| &run.path).for_each(|path| _ = mark_as_cut(path));
                self.add_setback(order, setback)
            }
        }
    }

    fn save(&mut self, study: &mut (dyn Study + 'static), observer: &mut dyn Observer) -> Result<()> {
        if study.has_discarded_last() {
            self.discard_last()?;
        }
        study.findings()?.and_then(Conclusion::of).map_or(Ok(()), |conclusion| self.save_so_far(conclusion, observer))
    }
}
