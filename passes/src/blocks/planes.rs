//! How the codes of one block of one column lie in 32-bit words.
//!
//! A dot product takes a *step* of four codes in the four bytes of a lane. So a code is cut into
//! *planes* of 8, 4, 2 or 1 bits, and each byte of a plane's word holds that part of several steps'
//! codes. One shift and one mask give a step's four parts at once. For 5 bits and 32 codes:
//!
//! ```text
//! words 0-3, byte j:  bits 0-3 of code 8w + j, and above them those of code 8w + 4 + j
//! word 4,    byte j:  bit 4 of the codes j, 4 + j, .. 28 + j
//! ```

/// The codes in a step.
pub(crate) const STEP: i64 = 4;
const BYTE: i64 = 8;

/// Some neighbouring bits of every code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plane {
    /// How many.
    pub width: i64,
    /// The place of the lowest in the code.
    pub position: i64,
    pub first_word: i64,
    pub words: i64,
}

/// The planes of a block of `length` codes of so many `bits`, from the lowest bits up.
pub(crate) fn planes(bits: i64, length: i64) -> Vec<Plane> {
    let (mut position, mut first_word) = (0, 0);
    let plane = |width: i64| {
        let words = (length / STEP * width + BYTE - 1) / BYTE;
        let plane = Plane { width, position, first_word, words };
        (position, first_word) = (position + width, first_word + words);
        plane
    };
    [8, 4, 2, 1].into_iter().filter(|width| bits & width != 0).map(plane).collect()
}

/// The words of all `planes`.
pub(crate) fn words(planes: &[Plane]) -> i64 {
    planes.iter().map(|plane| plane.words).sum()
}

impl Plane {
    pub fn steps_per_word(self) -> i64 {
        BYTE / self.width
    }

    /// Its bits in the lowest byte of a word.
    pub fn mask(self) -> i64 {
        (1 << self.width) - 1
    }
}

/// A word with `byte` in all its four places.
pub(crate) fn in_each_byte(byte: i64) -> i64 {
    byte * 0x0101_0101
}
