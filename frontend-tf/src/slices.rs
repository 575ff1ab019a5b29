//! The boxes into which a checkpoint cuts a large or partitioned variable.

use crate::proto::{Extent, Slice};

impl Slice {
    /// Reads `RestoreV2`'s form: the whole's dims, then `start,length` or `-` for each axis, with
    /// colons between them.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let extent = |text: &str| match text.split_once(',') {
            None => (text == "-").then(Extent::default),
            Some((start, length)) => {
                Some(Extent { start: start.parse().ok()?, length: Some(length.parse().ok()?) })
            }
        };
        let extents = str::from_utf8(text).ok()?.rsplit(' ').next()?.split(':');
        Some(Self { extents: extents.map(extent).collect::<Option<_>>()? })
    }

    /// The key of this slice of a variable, in an encoding that sorts as its parts do.
    pub fn key(&self, variable: &[u8]) -> Vec<u8> {
        let mut key = vec![0];
        for &byte in variable {
            key.push(byte);
            key.extend(matches!(byte, 0 | 0xff).then_some(!byte));
        }
        key.extend([0, 1]);
        match self.extents.len() {
            0 => key.push(0),
            rank => key.extend([1, rank as u8]),
        }
        for number in self.extents.iter().flat_map(|e| [e.start, e.length.unwrap_or(-1)]) {
            // As many leading bits as there are bytes are flipped.
            let bytes = (64 - number.max(!number).leading_zeros() as usize) / 7 + 1;
            let marked = i128::from(number) ^ ((1 << bytes) - 1) << (7 * bytes);
            key.extend(&marked.to_be_bytes()[16 - bytes..]);
        }
        key
    }

    /// Copies the slice's `bytes` to their places in `whole`, if they are as many and lie in it.
    pub fn paste(
        &self,
        bytes: &[u8],
        whole: &mut [u8],
        dims: &[usize],
        width: usize,
    ) -> Option<()> {
        let range = |(extent, &dim): (&Extent, &usize)| {
            let start = usize::try_from(extent.start).ok()?;
            let length = extent.length.map_or(Some(dim), |length| length.try_into().ok())?;
            (start + length <= dim).then_some((start, length, dim))
        };
        let axes: Vec<_> = self.extents.iter().zip(dims).map(range).collect::<Option<_>>()?;
        let size = axes.iter().try_fold(width, |size, axis| size.checked_mul(axis.1))?;
        if self.extents.len() != dims.len() || size != bytes.len() {
            return None;
        }
        let row = axes.last().map_or(1, |axis| axis.1);
        for (number, bytes) in bytes.chunks((row * width).max(1)).enumerate() {
            let (mut rest, mut offset, mut stride) = (number * row, 0, width);
            for &(start, length, dim) in axes.iter().rev() {
                offset += (start + rest % length) * stride;
                (rest, stride) = (rest / length, stride * dim);
            }
            whole[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        Some(())
    }
}
