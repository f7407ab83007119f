//! How many tokens each of a trace's hash ids stands for.

pub const MOONCAKE_BLOCK: u32 = 512;
/// The likeliest first.
const BLOCK_SIZES: [u32; 10] = [MOONCAKE_BLOCK, 16, 64, 32, 128, 256, 1024, 2048, 8, 4];
/// The share of rows that a block size must explain.
const GOOD_FIT: f64 = 0.9;

/// Whether the rows' numbers of ids match their lengths at this size. Each row is its length and that number.
pub fn fits(rows: impl Iterator<Item = (u32, usize)>, size: u32) -> bool {
    let mut with_blocks = 0.0;
    let mut matching = 0.0;
    for (tokens, ids) in rows.filter(|&(_, ids)| ids > 0) {
        with_blocks += 1.0;
        matching += f64::from((tokens / size..=tokens.div_ceil(size)).contains(&(ids as u32)));
    }
    matching >= with_blocks * GOOD_FIT
}

pub fn likeliest<I: Iterator<Item = (u32, usize)>>(rows: impl Fn() -> I) -> Option<u32> {
    BLOCK_SIZES.into_iter().find(|&size| fits(rows(), size))
}
