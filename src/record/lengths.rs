use serde::{Deserialize, Serialize};

/// The spread of some token counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Lengths {
    pub count: u64,
    pub total: u64,
    pub min: Option<u32>,
    pub max: Option<u32>,
}

impl Lengths {
    pub fn add(&mut self, tokens: u32) {
        self.count += 1;
        self.total += u64::from(tokens);
        self.min = Some(self.min.map_or(tokens, |min| min.min(tokens)));
        self.max = self.max.max(Some(tokens));
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.total as f64 / self.count as f64)
    }
}

impl FromIterator<u32> for Lengths {
    fn from_iter<I: IntoIterator<Item = u32>>(counts: I) -> Self {
        let mut lengths = Self::default();
        counts.into_iter().for_each(|tokens| lengths.add(tokens));
        lengths
    }
}
