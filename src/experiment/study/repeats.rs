//! The same run, again and again.

use super::{Study, forecast, time_words};
use crate::error::{Result, counted};
use crate::report::Repeats;
use crate::settings::RepeatSettings;

impl Study<'_> {
    pub fn repeat(&mut self, settings: &RepeatSettings) -> Result<()> {
        self.check_ceiling()?;
        let (most, up_to) = (settings.most_runs(), if settings.until_precision.is_some() { "Up to " } else { "" });
        if !self.announce(&format!(
            "{up_to}{}: {}.",
            counted(most as usize, "run"),
            forecast([(&self.base, most)].into_iter())
        ))? {
            return Ok(());
        }
        self.rehearse(std::slice::from_ref(&self.base.clone()))?;
        let mut repeats = Repeats::new(settings);
        while !repeats.are_enough() {
            let number = repeats.runs.len() as u32 + 1;
            let mut order = self.order(Vec::new(), None, Some(number))?;
            let left = repeats.runs.last().map(|run| {
                format!("; at most about {} left", time_words(run.took.as_secs_f64() * f64::from(most + 1 - number)))
            });
            order.words = format!("Run {number} of {}{most}{}", up_to.to_lowercase(), left.unwrap_or_default());
            let Some(run) = self.run(order)? else { break };
            let added = repeats.add(run);
            self.save(repeats.conclusion()).and(added)?;
        }
        Ok(())
    }
}
