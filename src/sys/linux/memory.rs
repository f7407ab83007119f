//! Advice to the kernel on memory.

use std::mem::MaybeUninit;

/// Asks that fresh memory come in huge pages, for as long as this lives. The memory must start at such a page.
pub struct HugePages {
    address: usize,
    bytes: usize,
}

impl HugePages {
    pub fn prefer(memory: &[MaybeUninit<u8>]) -> Self {
        let pages = Self { address: memory.as_ptr().addr(), bytes: memory.len() };
        pages.advise(libc::MADV_HUGEPAGE);
        pages
    }

    fn advise(&self, advice: libc::c_int) {
        // SAFETY: neither advice that is given changes what any memory holds, whoever has it by now.
        unsafe { libc::madvise(std::ptr::without_provenance_mut(self.address), self.bytes, advice) };
    }
}

/// Otherwise the kernel would gather small pages into huge ones later, and hold up whoever reads them.
impl Drop for HugePages {
    fn drop(&mut self) {
        self.advise(libc::MADV_NOHUGEPAGE);
    }
}
