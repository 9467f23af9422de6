//! How much each open receipt can still get back from a bucket.
//!
//! Had a charge never been made, the bucket's level would be lower now: by that charge, or by the
//! lowest that the level has been since, if that is less. Below that the bucket would only have
//! stood idle for longer.
//!
//! So picture the level as a stack that drains from the top. Each receipt marks the top as it was
//! just after its charge, and the mark sinks with the level but never rises. A refund comes out from
//! under its mark. Say the level is 3, a receipt adds 5, 6 drain and 9 more are taken: the mark has
//! sunk from 8 to 2, and that is the most that the receipt can get back.

use limiter_core::backend::Ticks;
use smallvec::SmallVec;

/// What lies between one mark and the mark below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Layer {
    /// Above zero, except in the lowest layer: receipts whose marks meet share a layer.
    thickness: Ticks,
    first_receipt: u64,
    open_receipts: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Layers {
    /// From the bottom, which is the order of their receipts.
    layers: SmallVec<Layer, 2>,
    height: Ticks,
}

impl Layers {
    pub(crate) fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        if self.layers.spilled() { self.layers.capacity() * size_of::<Layer>() } else { 0 }
    }

    /// Gives `receipt` a mark at `level`, which no other mark is above.
    pub(crate) fn open(&mut self, receipt: u64, level: Ticks) {
        self.push(Layer {
            thickness: level - self.height,
            first_receipt: receipt,
            open_receipts: 1,
        });
    }

    pub(crate) fn close(&mut self, receipt: u64) {
        let Some(index) = self.find(receipt) else { return };
        self.layers[index].open_receipts -= 1;
        if self.layers[index].open_receipts == 0 {
            let Layer { thickness, .. } = self.layers.remove(index);
            match self.layers.get_mut(index) {
                Some(above) => above.thickness += thickness,
                None => self.height -= thickness,
            }
        }
    }

    /// Lowers the marks that are above `level`.
    pub(crate) fn sink_to(&mut self, level: Ticks) {
        if level < self.height {
            self.take(self.layers.len() - 1, self.height - level);
        }
    }

    /// Takes up to `most` from under the mark of `receipt`, and returns how much there was.
    pub(crate) fn refund(&mut self, receipt: u64, most: Ticks) -> Ticks {
        self.find(receipt).map_or(0, |index| self.take(index, most))
    }

    /// Moves each mark to `new_height` of its height. That must keep their order.
    pub(crate) fn move_marks(&mut self, new_height: impl Fn(Ticks) -> Ticks) {
        let mut old_height = 0;
        for layer in core::mem::take(self).layers {
            old_height += layer.thickness;
            self.push(Layer { thickness: new_height(old_height) - self.height, ..layer });
        }
    }

    fn find(&self, receipt: u64) -> Option<usize> {
        self.layers.partition_point(|layer| layer.first_receipt <= receipt).checked_sub(1)
    }

    fn push(&mut self, layer: Layer) {
        self.height += layer.thickness;
        match self.layers.last_mut() {
            Some(top) if layer.thickness == 0 => top.open_receipts += layer.open_receipts,
            _ => self.layers.push(layer),
        }
    }

    /// Takes up to `most` from the layer at `top` and then from those below it.
    fn take(&mut self, top: usize, most: Ticks) -> Ticks {
        let (mut index, mut wanted, mut receipts) = (top, most, 0);
        while index > 0 && self.layers[index].thickness <= wanted {
            wanted -= self.layers[index].thickness;
            receipts += self.layers[index].open_receipts;
            index -= 1;
        }
        let last = &mut self.layers[index];
        let taken = most - wanted.saturating_sub(last.thickness);
        last.thickness = last.thickness.saturating_sub(wanted);
        last.open_receipts += receipts;
        self.layers.drain(index + 1..=top);
        self.height -= taken;
        taken
    }
}
