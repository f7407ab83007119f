//! How many devices a test needs.

use crate::settings::devices_taken;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// As the test says.
    Accelerators(usize),
    /// From the engine's flags. An engine on the CPU wants a NUMA node for each.
    Workers(usize),
}

impl Need {
    pub fn of(stated: Option<usize>, engine_words: &[String]) -> Self {
        stated.map_or(Self::Workers(devices_taken(engine_words)), Self::Accelerators)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_need_is_the_product_of_each_kinds_last_flag() {
        for (line, workers) in [
            ("--dtype half", 1),
            ("--tensor_parallel_size 8 -pp 2 --data-parallel-size=3 -tp 2", 12),
            ("--tp 8 --dp 8 --enable-dp-attention", 8),
        ] {
            assert_eq!(Need::of(None, &Vec::from_iter(line.split(' ').map(String::from))), Need::Workers(workers));
        }
    }
}
