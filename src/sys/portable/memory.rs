use std::mem::MaybeUninit;

pub struct HugePages;

impl HugePages {
    pub fn prefer(_: &[MaybeUninit<u8>]) -> Self {
        Self
    }
}
