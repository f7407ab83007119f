//! Memory for the requests that are built before the start. In ordinary pages, faults take as long as the building.

use crate::sys::HugePages;
use bytes::{Bytes, BytesMut};

const HUGE_PAGE_BYTES: usize = 2 << 20;
const BLOCK_BYTES: usize = 2 * HUGE_PAGE_BYTES;
/// A request over this stays where it is, so that little of a block goes unused.
const LARGEST_COPY: usize = BLOCK_BYTES / 8;

#[derive(Default)]
pub struct Stock {
    /// A small plan would not fill one huge page, so its requests stay where they are.
    bytes_seen: usize,
    /// What is left of the newest block.
    room: Option<(HugePages, BytesMut)>,
    /// A part of each block. Held here, none is freed by an event loop, which would then be late.
    blocks: Vec<Bytes>,
}

impl Stock {
    pub fn keep(&mut self, bytes: Bytes) -> Bytes {
        self.bytes_seen += bytes.len();
        if bytes.len() > LARGEST_COPY || self.bytes_seen < HUGE_PAGE_BYTES {
            return bytes;
        }
        self.room.take_if(|(_, room)| room.capacity() < bytes.len());
        let (_, room) = self.room.get_or_insert_with(|| {
            let mut block = BytesMut::with_capacity(HUGE_PAGE_BYTES + BLOCK_BYTES);
            let mut room = block.split_off(block.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES);
            drop(room.split_off(BLOCK_BYTES));
            self.blocks.push(block.freeze());
            (HugePages::prefer(room.spare_capacity_mut()), room)
        });
        room.extend_from_slice(&bytes);
        room.split().freeze()
    }

    /// Takes no more into the newest block, and frees those whose requests have all ended.
    pub fn close(&mut self) {
        self.room = None;
        self.blocks.retain(|block| !block.is_unique());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_of_any_size_keep_their_bytes_and_a_block_goes_with_its_last() {
        let (mut stock, sizes) = (Stock::default(), [HUGE_PAGE_BYTES - 2, 1, 33_333, LARGEST_COPY].repeat(10));
        let request = |place: usize| Bytes::from(vec![place as u8; sizes[place]]);
        let mut kept = Vec::from_iter((0..sizes.len()).map(|place| stock.keep(request(place))));
        assert!(kept.iter().enumerate().all(|(place, bytes)| *bytes == request(place)));
        const FIRST_COPY: usize = 2;
        assert_eq!(kept[FIRST_COPY].as_ptr().addr() % HUGE_PAGE_BYTES, 0);
        for (left, blocks) in [(sizes.len(), 2), (FIRST_COPY + 1, 1), (FIRST_COPY, 0)] {
            kept.truncate(left);
            stock.close();
            assert_eq!(stock.blocks.len(), blocks);
        }
    }
}
