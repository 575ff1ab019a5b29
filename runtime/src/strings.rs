//! Arrays of strings.

use std::fmt;
use std::sync::Arc;

use crate::error::invalid;
use crate::memory::{reserve, vector_for};
use crate::tensor::byte_size;
use crate::{DType, Result, Tensor};

/// A dense, row-major array of strings. Clones share their bytes.
///
/// A string is any bytes. Text is UTF-8, and only operators that look at characters insist on it.
///
/// ```
/// let colours = tensmith_runtime::Strings::new(&[2, 1], ["red", "grün"])?;
/// assert_eq!(colours.get(1), "grün".as_bytes());
/// assert_eq!(colours.to_strs()?, ["red", "grün"]);
/// # Ok::<(), tensmith_runtime::Error>(())
/// ```
#[derive(Clone)]
pub struct Strings(Arc<Parts>);

struct Parts {
    bytes: Tensor,
    ends: Tensor,
}

impl Strings {
    /// Copies `items`, of which there must be as many as `shape` holds.
    pub fn new(shape: &[usize], items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Self> {
        let mut writer = StringsWriter::default();
        items.into_iter().try_for_each(|item| writer.push(item.as_ref()))?;
        writer.finish(shape)
    }

    /// **Unstable.** The strings that lie one after another in `bytes`, a tensor of `u8`. `ends`
    /// has their shape, and the `i64` offset at which each ends. Nothing is read here, so that a
    /// constant costs nothing; a string whose offsets are out of order or range reads as empty.
    pub fn from_parts(bytes: Tensor, ends: Tensor) -> Result<Self> {
        match (bytes.dtype(), ends.dtype()) {
            (DType::U8, DType::I64) => Ok(Self(Arc::new(Parts { bytes, ends }))),
            (bytes, ends) => Err(invalid!("strings are u8 with i64 ends, not {bytes} with {ends}")),
        }
    }

    /// **Unstable.** The bytes and the ends, as [`Strings::from_parts`] takes them.
    pub fn parts(&self) -> (&Tensor, &Tensor) {
        (&self.0.bytes, &self.0.ends)
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        self.0.ends.shape()
    }

    /// The number of strings.
    pub fn len(&self) -> usize {
        self.ends().len()
    }

    /// Whether there are no strings.
    pub fn is_empty(&self) -> bool {
        self.ends().is_empty()
    }

    fn ends(&self) -> &[[u8; 8]] {
        self.0.ends.bytes().as_chunks().0
    }

    /// The string at a row-major `index`.
    ///
    /// # Panics
    ///
    /// If `index` is not below [`Strings::len`].
    pub fn get(&self, index: usize) -> &[u8] {
        let end = |index: usize| u64::from_le_bytes(self.ends()[index]) as usize;
        let start = index.checked_sub(1).map_or(0, end);
        self.0.bytes.bytes().get(start..end(index)).unwrap_or_default()
    }

    /// The strings in row-major order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The string at `index` as text.
    pub(crate) fn text(&self, index: usize) -> Result<&str> {
        str::from_utf8(self.get(index))
            .map_err(|cause| invalid!("string {index} is not text in UTF-8: {cause}"))
    }

    /// The strings as text, or an error that names the first that is not UTF-8.
    pub fn to_strs(&self) -> Result<Vec<&str>> {
        (0..self.len()).map(|index| self.text(index)).collect()
    }

    /// The same strings, not copied, in another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        Self::from_parts(self.0.bytes.clone(), self.0.ends.reshaped(shape)?)
    }
}

impl PartialEq for Strings {
    fn eq(&self, other: &Self) -> bool {
        self.shape() == other.shape() && self.iter().eq(other.iter())
    }
}

impl Eq for Strings {}

impl fmt::Debug for Strings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 32;
        write!(f, "string{:?} {{", self.shape())?;
        for (index, item) in self.iter().enumerate().take(SHOWN) {
            write!(f, "{}{:?}", if index == 0 { "" } else { ", " }, String::from_utf8_lossy(item))?;
        }
        f.write_str(if self.len() > SHOWN { ", ...}" } else { "}" })
    }
}

/// **Unstable.** Makes [`Strings`] one by one. Running out of memory is an error.
#[derive(Debug, Default)]
pub struct StringsWriter {
    bytes: Vec<u8>,
    ends: Vec<i64>,
}

impl StringsWriter {
    /// A writer with room for the ends of `count` strings.
    pub fn for_count(count: usize) -> Result<Self> {
        Ok(Self { bytes: Vec::new(), ends: vector_for(count)? })
    }

    /// Adds to the string that is being written.
    #[inline]
    pub fn extend(&mut self, part: &[u8]) -> Result<()> {
        reserve(&mut self.bytes, part.len())?;
        self.bytes.extend_from_slice(part);
        Ok(())
    }

    /// Adds `last` to the string that is being written, and ends it.
    pub fn push(&mut self, last: &[u8]) -> Result<()> {
        self.extend(last)?;
        reserve(&mut self.ends, 1)?;
        self.ends.push(self.bytes.len() as i64);
        Ok(())
    }

    /// The number of strings that have ended.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// The strings, which must fill `shape`.
    pub fn finish(self, shape: &[usize]) -> Result<Strings> {
        let (needed, found) = (byte_size(DType::U8, shape)?, self.count());
        if needed != found {
            return Err(invalid!("string{shape:?} needs {needed} strings, got {found}"));
        }
        let bytes = Tensor::from_vec(&[self.bytes.len()], self.bytes)?;
        Strings::from_parts(bytes, Tensor::from_vec(shape, self.ends)?)
    }
}
