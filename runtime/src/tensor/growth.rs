//! Tensors that grow along their first axis into spare capacity, as a `Vec` does. The stores of
//! caches are such.

use std::sync::Arc;

use super::{Storage, Tensor, byte_size};
use crate::Result;

impl Tensor {
    /// Lengthens the first axis to `count`, and gives all the bytes. The new ones are arbitrary. The
    /// old ones are copied only if they are shared, or if there is no room after them.
    pub(crate) fn grow(&mut self, count: usize) -> Result<&mut [u8]> {
        let mut shape = self.shape.clone();
        shape[0] = count;
        let len = byte_size(self.dtype, &shape)?;
        if !Arc::get_mut(&mut self.storage).is_some_and(|storage| storage.set_len(len)) {
            self.storage = Arc::new(Storage::growing(self.bytes(), len)?);
        }
        self.shape = shape;
        Ok(Arc::get_mut(&mut self.storage).map(Storage::growing_bytes).unwrap_or_default())
    }

    /// The first `count` entries of the first axis, which has at least so many.
    pub(crate) fn shortened(&self, count: usize) -> Result<Self> {
        let mut shape = self.shape.clone();
        shape[0] = count;
        Ok(Self::new(self.dtype, &shape, self.storage.prefix(byte_size(self.dtype, &shape)?)?))
    }

    /// An equal tensor for a run. If nothing else shares the bytes, the run can [grow](Self::grow)
    /// it in place, while this one keeps its shape and all that the run does not write over. This
    /// one must not be used until the run has ended.
    pub(crate) fn lend(&mut self) -> Self {
        match Arc::get_mut(&mut self.storage).and_then(Storage::lend) {
            Some(storage) => Self::new(self.dtype, &self.shape, storage),
            None => self.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{DType, Tensor};

    const ROW: usize = 100 << 10;

    fn one_row() -> Tensor {
        let mut store = Tensor::zeros(DType::U8, &[0, ROW]).unwrap();
        store.grow(1).unwrap().fill(1);
        store
    }

    #[test]
    fn a_loan_grows_in_place_and_its_lender_keeps_its_shape() {
        let mut store = one_row();
        for count in 2..12 {
            let mut loan = store.lend();
            loan.grow(count).unwrap()[(count - 1) * ROW..].fill(count as u8);
            // Elsewhere a block cannot be enlarged between runs.
            assert!(loan.address() == store.address() || !cfg!(target_os = "linux"));
            assert_eq!(store.shape(), [count - 1, ROW]);
            store = loan;
        }
        assert!(store.bytes().chunks(ROW).zip(1..).all(|(row, n)| row.iter().all(|&x| x == n)));
    }

    #[test]
    fn what_a_fork_can_see_is_copied_before_it_is_written() {
        for fork_of in [Tensor::clone, |store: &Tensor| store.shortened(1).unwrap()] {
            let mut store = one_row();
            let fork = fork_of(&store);
            store.lend().grow(2).unwrap().fill(2);
            assert_eq!(fork, one_row());
        }
    }
}
