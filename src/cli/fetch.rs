use super::print;
use super::progress::Progress;
use crate::error::Result;
use crate::experiment::{self, Cancel};
use crate::settings::FetchSettings;

pub fn run(settings: FetchSettings) -> Result<u8> {
    let _exit_on_signals = Cancel::on_signals()?;
    let lines = experiment::fetch(&settings.resolved()?, &mut Progress::default())?;
    print(&(lines.join("\n") + "\n")).map(|_| 0)
}
