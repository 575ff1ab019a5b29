//! Dense tensors with counted storage.

mod element;
mod growth;
#[cfg(feature = "vulkan")]
mod on_device;
#[allow(unsafe_code)]
mod storage;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

pub use element::Element;
pub(crate) use storage::SharedBytes;
use storage::Storage;

use crate::error::invalid;
use crate::memory::reuse::User;
use crate::{DType, Error, Result};

/// The largest size of one dimension.
pub const MAX_DIM: usize = 1 << 48;

pub(crate) type Shape = SmallVec<[usize; 5]>;

/// A dense, row-major array. Clones share their elements.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Shape,
    storage: Arc<Storage>,
}

/// The size in bytes of a tensor.
pub(crate) fn byte_size(dtype: DType, shape: &[usize]) -> Result<usize> {
    // Zeros are left out so that the product of any of the dims fits, even in an empty tensor.
    let size = shape.iter().try_fold(dtype.size(), |size, &dim| {
        size.checked_mul(dim.max(1)).filter(|&size| dim <= MAX_DIM && size <= isize::MAX as usize)
    });
    let size = size.ok_or_else(|| Error::TooLarge { shape: shape.to_vec() })?;
    Ok(if shape.contains(&0) { 0 } else { size })
}

fn check_size(dtype: DType, shape: &[usize], bytes: usize) -> Result<()> {
    let expected = byte_size(dtype, shape)?;
    if bytes == expected {
        return Ok(());
    }
    let count = expected / dtype.size();
    Err(invalid!("{dtype}{shape:?} needs {count} elements ({expected} bytes), got {bytes} bytes"))
}

/// The one way to store the element that `byte` stands for, in a type narrower than a byte.
fn canonical(dtype: DType, byte: u8) -> u8 {
    if dtype.is_float() {
        byte & ((1 << dtype.bits()) - 1)
    } else {
        dtype.encode_int(dtype.decode_int(byte.into())) as u8
    }
}

impl Tensor {
    fn new(dtype: DType, shape: &[usize], storage: Storage) -> Self {
        Self { dtype, shape: Shape::from_slice(shape), storage: Arc::new(storage) }
    }

    fn filled(
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let mut storage = Storage::zeroed(byte_size(dtype, shape)?)?;
        let bytes = storage.bytes_mut().unwrap_or_default();
        fill(bytes)?;
        if dtype.bits() < 8 {
            bytes.iter_mut().for_each(|byte| *byte = canonical(dtype, *byte));
        }
        Ok(Self::new(dtype, shape, storage))
    }

    /// A tensor whose bytes are all zero.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self::new(dtype, shape, Storage::zeroed(byte_size(dtype, shape)?)?))
    }

    /// Copies `elements` into a tensor.
    pub fn from_slice<T: Element>(shape: &[usize], elements: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(elements))
    }

    /// Wraps `elements` without copying them.
    pub fn from_vec<T: Element>(shape: &[usize], elements: Vec<T>) -> Result<Self> {
        check_size(T::DTYPE, shape, size_of_val(elements.as_slice()))?;
        Ok(Self::new(T::DTYPE, shape, Storage::from_vec(elements)))
    }

    /// Copies little-endian `bytes` into a tensor.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        check_size(dtype, shape, bytes.len())?;
        Self::filled(dtype, shape, |target| {
            target.copy_from_slice(bytes);
            Ok(())
        })
    }

    /// A window into bytes that `owner` keeps alive, such as a mapped file.
    ///
    /// They are copied only if misaligned for the element type, or if a type narrower than a byte
    /// has stray bits (a `Bool` other than 0 or 1), which are then cleaned.
    pub fn from_shared(
        dtype: DType,
        shape: &[usize],
        owner: Arc<dyn AsRef<[u8]> + Send + Sync>,
        range: Range<usize>,
    ) -> Result<Self> {
        let tensor = Self::window(dtype, shape, owner, range)?;
        let bytes = tensor.bytes();
        let aligned = bytes.as_ptr().addr().is_multiple_of(dtype.size());
        let clean = dtype.bits() >= 8 || bytes.iter().all(|&byte| byte == canonical(dtype, byte));
        if aligned && clean { Ok(tensor) } else { Self::from_bytes(dtype, shape, bytes) }
    }

    /// As [`Tensor::from_shared`], for bytes known to be aligned and clean: touches none of them.
    pub(crate) fn window(
        dtype: DType,
        shape: &[usize],
        owner: SharedBytes,
        range: Range<usize>,
    ) -> Result<Self> {
        check_size(dtype, shape, range.len())?;
        let storage = Storage::shared(owner, range.clone())
            .ok_or_else(|| invalid!("bytes {range:?} lie beyond the end of the data"))?;
        Ok(Self::new(dtype, shape, storage))
    }

    /// Builds a tensor from each element's stored bits, as [`DType::encode`] gives them.
    pub fn from_bits(
        dtype: DType,
        shape: &[usize],
        bits: impl IntoIterator<Item = u64>,
    ) -> Result<Self> {
        Self::filled(dtype, shape, |bytes| {
            let count = bytes.len() / dtype.size();
            let miscounted = |what| invalid!("{dtype}{shape:?} needs {count} elements, got {what}");
            let mut bits = bits.into_iter();
            for element in bytes.chunks_exact_mut(dtype.size()) {
                let next = bits.next().ok_or_else(|| miscounted("fewer"))?;
                element.copy_from_slice(&next.to_le_bytes()[..dtype.size()]);
            }
            bits.next().map_or(Ok(()), |_| Err(miscounted("more")))
        })
    }

    /// A tensor with arbitrary contents, whose storage is kept for `user` when it is dropped.
    pub(crate) fn pooled(
        dtype: DType,
        shape: &[usize],
        user: Option<&User>,
        poisoned: bool,
    ) -> Result<Self> {
        Ok(Self::new(dtype, shape, Storage::pooled(byte_size(dtype, shape)?, user, poisoned)?))
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes().len() / self.dtype.size()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.bytes().is_empty()
    }

    /// The elements as little-endian bytes.
    pub fn bytes(&self) -> &[u8] {
        self.storage.bytes()
    }

    /// The size in bytes, wherever the elements are.
    pub(crate) fn size(&self) -> usize {
        self.storage.size()
    }

    /// Whether the elements lie in bytes that belong to somebody else.
    pub(crate) fn is_window(&self) -> bool {
        self.storage.is_shared()
    }

    /// Where the elements start. Only the maker of a fresh tensor may write through it.
    pub(crate) fn address(&self) -> *mut u8 {
        self.storage.start()
    }

    /// The elements as bytes that may be changed. They are first copied if anything shares them.
    #[doc(hidden)]
    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        self.bytes_mut_for(None)
    }

    /// Whether it is small, and its storage would be freed with it.
    pub(crate) fn is_worth_recycling(&mut self) -> bool {
        // The count is read first, as the test that also orders the other holders' reads is slow.
        self.storage.is_small_block()
            && self.is_sole_owner()
            && Arc::get_mut(&mut self.storage).is_some()
    }

    /// Whether its elements can be changed without a copy.
    pub(crate) fn is_sole_owner(&self) -> bool {
        Arc::strong_count(&self.storage) == 1 && self.storage.is_writable()
    }

    /// As [`Tensor::bytes_mut`]; a copy is [`Tensor::pooled`].
    pub(crate) fn bytes_mut_for(&mut self, user: Option<&User>) -> Result<&mut [u8]> {
        if !self.is_sole_owner() {
            let mut copy = Storage::pooled(self.bytes().len(), user, false)?;
            copy.bytes_mut().unwrap_or_default().copy_from_slice(self.bytes());
            self.storage = Arc::new(copy);
        }
        Ok(self.own_bytes_mut().unwrap_or_default())
    }

    /// The bytes, if they can be changed without a copy.
    pub(crate) fn own_bytes_mut(&mut self) -> Option<&mut [u8]> {
        Arc::get_mut(&mut self.storage).and_then(Storage::bytes_mut)
    }

    /// [`Tensor::bytes_mut`] as elements, for whoever has made the tensor with the dtype of `T`.
    pub(crate) fn elements_mut<T: bytemuck::Pod>(&mut self) -> Result<&mut [T]> {
        self.bytes_mut().map(bytemuck::cast_slice_mut)
    }

    /// The elements, if they have type `T`. Integers narrower than a byte read as `i8` or `u8`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        let stored = match self.dtype {
            DType::I4 | DType::I2 => DType::I8,
            DType::U4 | DType::U2 => DType::U8,
            dtype => dtype,
        };
        if stored != T::DTYPE {
            return Err(invalid!("expected a tensor of {}, got one of {}", T::DTYPE, self.dtype));
        }
        bytemuck::checked::try_cast_slice(self.bytes())
            .map_err(|cause| invalid!("the bytes are not elements of {}: {cause}", self.dtype))
    }

    /// The stored bits of the element at a row-major `index`, as [`DType::decode`] takes them.
    ///
    /// # Panics
    ///
    /// If `index` is not below [`Tensor::len`].
    pub fn bits(&self, index: usize) -> u64 {
        let bytes = self.bytes();
        match self.dtype.size() {
            1 => bytes[index].into(),
            2 => u16::from_le_bytes(bytes.as_chunks().0[index]).into(),
            4 => u32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            _ => u64::from_le_bytes(bytes.as_chunks().0[index]),
        }
    }

    /// The value of every element.
    pub fn to_f64s(&self) -> Vec<f64> {
        (0..self.len()).map(|index| self.dtype.decode(self.bits(index))).collect()
    }

    /// The same elements, not copied, in another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        if byte_size(self.dtype, shape)? != self.size() {
            return Err(invalid!("cannot reshape {:?} to {shape:?}: the sizes differ", self.shape));
        }
        Ok(Self {
            dtype: self.dtype,
            shape: Shape::from_slice(shape),
            storage: self.storage.clone(),
        })
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype
            && self.shape == other.shape
            && (Arc::ptr_eq(&self.storage, &other.storage) || self.bytes() == other.bytes())
    }
}

impl Eq for Tensor {}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 32;
        write!(f, "{}{:?} {{", self.dtype, self.shape())?;
        for index in 0..self.len().min(SHOWN) {
            f.write_str(if index == 0 { "" } else { ", " })?;
            if self.dtype.is_float() {
                write!(f, "{:?}", self.dtype.decode(self.bits(index)))?;
            } else {
                write!(f, "{}", self.dtype.decode_int(self.bits(index)))?;
            }
        }
        f.write_str(if self.len() > SHOWN { ", ...}" } else { "}" })
    }
}
