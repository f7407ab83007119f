//! The memory and processor time of a server's processes together.

use crate::record::TreeSample;
use crate::sys::{self, Process};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Working out shared pages walks the engine's page tables, so it gets one part in this many of the time.
const OVERLAP_DUTY: u32 = 200;

pub struct TreeMeter {
    roots: Vec<Process>,
    /// A launched engine's root is our own guardian.
    counts_roots: bool,
    /// Of every process that has been seen, by id and start.
    cpu: HashMap<(u32, u64), Duration>,
    /// How much adding up resident memory counts twice, and in how many processes.
    overlap: (u64, usize),
    overlap_due: Instant,
}

impl TreeMeter {
    pub fn new(roots: Vec<Process>, counts_roots: bool) -> Self {
        Self { roots, counts_roots, cpu: HashMap::new(), overlap: (0, 1), overlap_due: Instant::now() }
    }

    /// `None` when no process is left.
    pub fn sample(&mut self) -> Option<TreeSample> {
        let mut tree = sys::process_trees(self.roots.first().map(|_| &self.roots)?);
        tree.retain(|process| {
            !process.is_zombie && (self.counts_roots || !self.roots.iter().any(|root| root.is_same(process)))
        });
        self.cpu.extend(tree.iter().map(|process| ((process.id, process.started), process.cpu)));
        let at = sys::monotonic_now().into();
        let began = Instant::now();
        if tree.len() != self.overlap.1 || (tree.len() > 1 && began >= self.overlap_due) {
            let shared = |p: &Process| Some(p.resident_bytes.saturating_sub(sys::proportional_bytes(p.id)?));
            self.overlap = (tree.iter().filter(|_| tree.len() > 1).filter_map(shared).sum(), tree.len());
            self.overlap_due = Instant::now() + began.elapsed() * OVERLAP_DUTY;
        }
        let resident = || tree.iter().map(|process| process.resident_bytes);
        let memory_bytes = resident().sum::<u64>().saturating_sub(self.overlap.0).max(resident().max()?);
        Some(TreeSample { at, count: tree.len(), memory_bytes, cpu: self.cpu.values().sum::<Duration>().into() })
    }

    pub fn has_seen(&self, id: u32) -> bool {
        self.cpu.keys().any(|&(seen, _)| seen == id)
    }
}
