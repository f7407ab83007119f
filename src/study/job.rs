//! A study that is run by itself: the way in for the commands and for the library.

use super::driver::Driver;
use super::executor::{Executor, RealExecutor};
use super::folder::StudyFolder;
use super::strategies::study_of;
use super::strategy::Study;
use crate::error::{Error, Result, require};
use crate::results::{Conclusion, StudyPaths};
use crate::run::{Cancel, Observer};
use crate::settings::{CapacityFlags, FitFlags, Limits, RunSpec, StudySpec, SweepFlags, SweepSpec, TuneFlags};

#[derive(Debug, Clone)]
pub struct StudyJob {
    pub spec: StudySpec,
    pub base: RunSpec,
    pub limits: Limits,
}

pub struct FinishedStudy {
    /// `None` if no run ended.
    pub conclusion: Option<Conclusion>,
    /// `None` unless it was to be saved.
    pub paths: Option<StudyPaths>,
    pub errors: Vec<Error>,
}

impl StudyJob {
    /// As `sweep`, `capacity` and `compare` are. `base` is not yet resolved.
    pub fn always_saved(spec: StudySpec, base: RunSpec, limits: Limits) -> Result<Self> {
        let mut base = base.resolved_in_part()?;
        base.output.save_result = true;
        Ok(Self { spec, base, limits })
    }

    pub fn sweep(SweepFlags { range, sweep, repeats, limits, settings }: SweepFlags) -> Result<Self> {
        let spec = SweepSpec { vary: range.vary, points: sweep, repeats, sizes_points: true };
        Self::always_saved(StudySpec::Sweep(spec), settings, limits)
    }

    pub fn capacity(CapacityFlags { capacity, limits, settings }: CapacityFlags) -> Result<Self> {
        Self::always_saved(StudySpec::Capacity(capacity), settings, limits)
    }

    pub fn fit(FitFlags { limits, settings }: FitFlags) -> Result<Self> {
        Self::always_saved(StudySpec::Fit, settings, limits)
    }

    pub fn tune(TuneFlags { tune, limits, settings }: TuneFlags) -> Result<Self> {
        Self::always_saved(StudySpec::Tune(tune), settings, limits)
    }

    pub fn study(&self) -> Result<Box<dyn Study>> {
        let output = &self.base.output;
        let file_stem =
            output.result_filename.as_ref().and_then(|path| path.file_stem()).map(|stem| stem.to_string_lossy());
        let name = file_stem.as_deref().or(output.label.as_deref()).unwrap_or(self.spec.name(self.base.benchmark));
        study_of(&self.spec, self.base.clone(), self.limits.clone(), name)
    }

    /// It saves what is known, also after an error, and leaves the machine as it was.
    pub fn run(&self, cancel: &Cancel, observer: &mut dyn Observer) -> Result<FinishedStudy> {
        let mut study = self.study()?;
        let saves = self.base.output.saves();
        require!(saves || !self.limits.resume, "--resume needs the runs to be saved; give --save-result");
        let mut folder = saves.then(|| StudyFolder::for_study(&*study)).transpose()?;
        let mut executor = RealExecutor::new(cancel);
        let ended = Driver { executor: &mut executor, observer }.run_lone_study(&mut *study, folder.as_mut());

        let _save_before_exiting = cancel.defer();
        let mut errors = Vec::from_iter(ended.error());
        if let Some((folder, conclusion)) = folder.as_mut().zip(ended.conclusion.as_ref()) {
            errors.extend(folder.finish(conclusion, observer).err().filter(|error| !errors.contains(error)));
        }
        errors.extend(executor.stop_engine(observer).err());
        Ok(FinishedStudy { conclusion: ended.conclusion, paths: folder.map(|folder| folder.paths.clone()), errors })
    }
}
