//! The typed settings of a header. Lists stay in the file until they are asked for.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use tensmith_ir::{Error, Result};

use super::cursor::{Cursor, damaged};
use crate::refusals::quoted;

/// The format lets lists hold lists, though no setting does.
const MAX_NESTING: usize = 8;
const MAX_LIST: u64 = 1 << 22;

const STRING: u32 = 8;
const LIST: u32 = 9;

#[derive(Clone, Copy)]
pub(super) enum Datum<'a> {
    Int(i128),
    Float(f64),
    Bool(bool),
    Text(&'a [u8]),
    List { kind: u32, length: u64, first: Cursor<'a> },
}

impl<'a> Datum<'a> {
    fn read(cursor: &mut Cursor<'a>, kind: u32, depth: usize) -> Result<Self> {
        Ok(match kind {
            0 => Self::Int(u8::from_le_bytes(cursor.array()?).into()),
            1 => Self::Int(i8::from_le_bytes(cursor.array()?).into()),
            2 => Self::Int(u16::from_le_bytes(cursor.array()?).into()),
            3 => Self::Int(i16::from_le_bytes(cursor.array()?).into()),
            4 => Self::Int(cursor.u32()?.into()),
            5 => Self::Int(i32::from_le_bytes(cursor.array()?).into()),
            6 => Self::Float(f32::from_le_bytes(cursor.array()?).into()),
            7 => Self::Bool(cursor.array()? != [0]),
            STRING => Self::Text(cursor.string()?),
            LIST => Self::read_list(cursor, depth)?,
            10 => Self::Int(cursor.u64()?.into()),
            11 => Self::Int(i64::from_le_bytes(cursor.array()?).into()),
            12 => Self::Float(f64::from_le_bytes(cursor.array()?)),
            _ => return Err(damaged(format!("a setting has the unknown type {kind}"))),
        })
    }

    fn read_list(cursor: &mut Cursor<'a>, depth: usize) -> Result<Self> {
        if depth == MAX_NESTING {
            return Err(Error::limit(format!("a setting nests more than {MAX_NESTING} lists")));
        }
        let (kind, length, first) = (cursor.u32()?, cursor.u64()?, *cursor);
        cursor.end_of(length, 1)?;
        if length > MAX_LIST {
            return Err(Error::limit(format!("a setting is a list of more than {MAX_LIST} items")));
        }
        if let Some(rest) = length.checked_sub(1) {
            Self::read(cursor, kind, depth + 1)?;
            match kind {
                STRING | LIST => {
                    (0..rest).try_for_each(|_| Self::read(cursor, kind, depth + 1).map(drop))?;
                }
                // Numbers are all as long as the first.
                _ => _ = cursor.take(rest, cursor.position() - first.position())?,
            }
        }
        Ok(Self::List { kind, length, first })
    }
}

impl fmt::Display for Datum<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Int(x) => x.fmt(f),
            Self::Float(x) => (x as f32).fmt(f),
            Self::Bool(x) => x.fmt(f),
            Self::Text(text) => quoted(&String::from_utf8_lossy(text)).fmt(f),
            Self::List { length, .. } => write!(f, "a list of {length}"),
        }
    }
}

/// What a setting can be read as.
pub(super) trait Setting<'a>: Sized {
    const WANTED: &'static str;

    fn of(datum: Datum<'a>) -> Option<Self>;
}

impl Setting<'_> for usize {
    const WANTED: &'static str = "a count";

    fn of(datum: Datum<'_>) -> Option<Self> {
        if let Datum::Int(x) = datum { x.try_into().ok() } else { None }
    }
}

impl Setting<'_> for f64 {
    const WANTED: &'static str = "a number";

    fn of(datum: Datum<'_>) -> Option<Self> {
        match datum {
            Datum::Int(x) => Some(x as f64),
            Datum::Float(x) => Some(x),
            _ => None,
        }
    }
}

impl Setting<'_> for bool {
    const WANTED: &'static str = "true or false";

    fn of(datum: Datum<'_>) -> Option<Self> {
        if let Datum::Bool(x) = datum { Some(x) } else { None }
    }
}

impl<'a> Setting<'a> for Cow<'a, str> {
    const WANTED: &'static str = "text";

    fn of(datum: Datum<'a>) -> Option<Self> {
        if let Datum::Text(text) = datum { Some(String::from_utf8_lossy(text)) } else { None }
    }
}

impl<'a, T: Setting<'a>> Setting<'a> for Vec<T> {
    const WANTED: &'static str = "a list of another kind";

    fn of(datum: Datum<'a>) -> Option<Self> {
        let Datum::List { kind, length, mut first } = datum else { return None };
        (0..length).map(|_| T::of(Datum::read(&mut first, kind, 0).ok()?)).collect()
    }
}

pub(super) struct Metadata<'a>(BTreeMap<&'a str, Datum<'a>>);

impl<'a> Metadata<'a> {
    pub fn read(cursor: &mut Cursor<'a>, count: usize) -> Result<Self> {
        let mut settings = BTreeMap::new();
        for _ in 0..count {
            let (key, kind) = (cursor.name()?, cursor.u32()?);
            if settings.insert(key, Datum::read(cursor, kind, 0)?).is_some() {
                return Err(damaged(format!("it has the setting {} twice", quoted(key))));
            }
        }
        Ok(Self(settings))
    }

    pub fn get<T: Setting<'a>>(&self, key: &str) -> Result<Option<T>> {
        let Some(&datum) = self.0.get(key) else { return Ok(None) };
        T::of(datum).map(Some).ok_or_else(|| {
            Error::invalid(format!("the setting {} is {datum}, not {}", quoted(key), T::WANTED))
        })
    }

    pub fn require<T: Setting<'a>>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| {
            Error::invalid(format!("the GGUF file lacks the setting {key:?}"))
                .with_remedy("download or convert the model again")
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, Datum<'a>)> {
        self.0.iter().map(|(key, datum)| (*key, *datum))
    }
}
