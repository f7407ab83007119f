//! The rows that were picked. Their prompts wait in a temporary file once they would take much memory.

use super::PythonRandom;
use crate::workload::step::Step;

/// Never none. Each is a request, or the turns of a conversation.
pub struct Rows(pub(super) Vec<Vec<Step>>);

impl Rows {
    pub(in crate::workload) fn draw(&self, arrival: u64, repeats: &mut PythonRandom) -> Vec<Step> {
        if let Some(first_use) = usize::try_from(arrival).ok().and_then(|place| self.0.get(place)) {
            return first_use.clone();
        }
        let mut steps = self.0[repeats.below(self.0.len())].clone();
        steps.iter_mut().for_each(|step| step.asked.repeats_prompt = true);
        steps
    }
}
