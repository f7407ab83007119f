//! The flags of a run on several machines, and the ranks that schedulers give.

use super::given::GivenFlags;
use super::run_spec::RunSpec;
use super::values::{Seconds, whole};
use super::{MetricSettings, OutputSettings};
use crate::error::{Error, Result, require};
use crate::record::Share;
use crate::words::printable;
use clap::Arg;
use std::path::PathBuf;

pub const MOST_RANKS: u32 = 100_000;
/// The variables with the rank and the count. The innermost launcher is first, since `mpirun` runs within Slurm jobs.
const SCHEDULERS: [(&str, Option<&str>); 4] = [
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("PMI_RANK", Some("PMI_SIZE")),
    ("SLURM_PROCID", Some("SLURM_NTASKS")),
    ("JOB_COMPLETION_INDEX", None),
];
/// Whether and where a merged result is saved is up to `merge` alone.
const NOT_INHERITED: [&str; 5] = ["save-result", "append-result", "result-dir", "output-json", "json"];
const NOT_FOR_MERGE: [&str; 4] = ["dry_run", "list_requests", "show_bodies", "disable_tqdm"];

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Several machines")]
pub struct RankSettings {
    /// Send this process's share of the load, and save its records in --result-dir for `tokpace merge`
    #[arg(long, requires = "result_dir")]
    pub distributed: bool,
    /// This process's rank, from 0 [default: from MPI, Slurm or Kubernetes]
    #[arg(long, value_name = "N", requires = "distributed", value_parser = whole(0..=MOST_RANKS - 1))]
    rank: Option<u32>,
    /// The number of ranks [default: from MPI or Slurm]
    #[arg(long, alias = "world-size", value_name = "N", requires = "distributed", value_parser = whole(1..=MOST_RANKS))]
    ranks: Option<u32>,
    /// Give up after waiting this long for other ranks
    #[arg(long, value_name = "TIME", default_value = "10m", requires = "distributed")]
    pub rank_timeout: Seconds,
    /// Start this long after all ranks are ready; half of the delay is for opening connections
    #[arg(long, value_name = "TIME", default_value = "2", requires = "distributed")]
    pub start_delay: Seconds,
}

#[derive(Debug, Clone, clap::Args)]
pub struct MergeSettings {
    #[command(flatten)]
    given: GivenFlags,
    /// The ranks' --result-dir, or a killed run's .partial records. Flags default to the values saved there
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    #[command(flatten)]
    metrics: MetricSettings,
    #[command(flatten)]
    output: OutputSettings,
}

impl RankSettings {
    pub fn share(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Share> {
        let scheduler = SCHEDULERS.iter().find(|(rank, _)| variable(rank).is_some());
        let number = |given: Option<u32>, name: Option<&str>| match (given, name.and_then(&variable)) {
            (None, Some(text)) => whole(0..=MOST_RANKS)(&text)
                .map(Some)
                .map_err(|why| Error::input(format!("{} is {}; {why}", name.unwrap_or_default(), printable(&text)))),
            _ => Ok(given),
        };
        let rank = number(self.rank, scheduler.map(|names| names.0))?.ok_or_else(|| {
            Error::input("--distributed found no rank; start it with srun or mpirun, or give --rank and --ranks")
        })?;
        let ranks = number(self.ranks, scheduler.and_then(|names| names.1))?.ok_or_else(|| {
            Error::input("--distributed found no count of ranks; give --ranks, which for Kubernetes is `completions`")
        })?;
        require!(rank < ranks, "there is no rank {rank} among {ranks}, since they count from 0; check --ranks");
        Ok(Share { rank, ranks })
    }
}

impl MergeSettings {
    pub fn hide_others(flag: Arg) -> Arg {
        let is_hidden = NOT_FOR_MERGE.contains(&flag.get_id().as_str());
        flag.hide(is_hidden)
    }

    /// The ranks' settings, with what was given here in the place of theirs.
    pub fn applied_to(&self, theirs: &RunSpec) -> Result<RunSpec> {
        require!(!self.output.dry_run, "`tokpace merge` has no --dry-run; it saves nothing without --save-result");
        let given = self.given.listed();
        let replaced = Vec::from_iter(given.iter().map(|given| given.flag.name()).chain(NOT_INHERITED));
        let kept = theirs.given_flags().into_iter().filter(|given| !replaced.contains(&given.flag.name()));
        let words = Vec::from_iter(kept.chain(given.iter().cloned()).flat_map(|given| given.words(given.flag.name())));
        RunSpec::of(theirs.benchmark, &words, &[])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{ServeFlags, parse};

    fn share(flags: &str, environment: &str) -> Result<(u32, u32)> {
        let flags: ServeFlags = parse(format!("--distributed --result-dir d {flags}").split_whitespace())?;
        let variable = |name: &str| environment.split(' ').find_map(|pair| pair.strip_prefix(&format!("{name}=")));
        flags.ranks.share(|name| variable(name).map(String::from)).map(|share| (share.rank, share.ranks))
    }

    #[test]
    fn flags_win_and_then_the_innermost_launcher() {
        let slurm = "SLURM_PROCID=0 SLURM_NTASKS=2";
        assert_eq!(share("", slurm), Ok((0, 2)));
        assert_eq!(share("", &format!("{slurm} PMI_RANK=5 PMI_SIZE=8")), Ok((5, 8)));
        assert_eq!(share("", &format!("{slurm} OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4")), Ok((3, 4)));
        assert_eq!(share("--ranks 3", "JOB_COMPLETION_INDEX=2"), Ok((2, 3)));
        assert_eq!(share("--rank 1 --ranks 7", "SLURM_PROCID=x"), Ok((1, 7)));
    }

    #[test]
    fn a_rank_and_a_count_never_come_from_different_launchers_or_from_a_guess() {
        for (environment, words) in [
            ("", "found no rank"),
            ("JOB_COMPLETION_INDEX=0", "give --ranks"),
            ("PMI_RANK=1 SLURM_PROCID=0 SLURM_NTASKS=2", "give --ranks"),
            ("SLURM_PROCID=2 SLURM_NTASKS=2", "no rank 2 among 2"),
            ("SLURM_PROCID=0 SLURM_NTASKS=0", "no rank 0 among 0"),
            ("SLURM_PROCID=-1 SLURM_NTASKS=2", "SLURM_PROCID is -1"),
        ] {
            assert!(share("", environment).unwrap_err().to_string().contains(words), "{environment}");
        }
    }
}
