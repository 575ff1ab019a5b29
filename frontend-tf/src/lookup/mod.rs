//! Lookup tables. Each is filled once while compiling, and is a constant from then on.

mod assets;
mod text_file;

use std::cell::OnceCell;
use std::collections::HashMap;

pub(crate) use assets::Assets;
use tensmith_ir::runtime::Value as Array;
use tensmith_ir::{Builder, ElementType, Error, Expr, Result, Strings, Tensor, Value};
use tensmith_ops::strings::{self, constant_array};
use tensmith_ops::{Lookup, Repeated};
pub(crate) use text_file::{Field, TextFile};

/// Whether `op` declares a table, and if so whether a model could change that.
pub(crate) fn is_mutable(op: &str) -> Option<bool> {
    match op.trim_start_matches("Anonymous").trim_end_matches("V2") {
        "HashTable" => Some(false),
        "MutableDenseHashTable" | "MutableHashTable" | "MutableHashTableOfTensors" => Some(true),
        _ => None,
    }
}

/// Whether `op` fills the table that is its first input.
pub(crate) fn fills(op: &str) -> bool {
    let op = op.trim_end_matches("V2");
    matches!(op, "InitializeTable" | "InitializeTableFromTextFile" | "LookupTableImport")
}

#[derive(Debug)]
pub(crate) struct Table {
    pub is_mutable: bool,
    /// What its keys and its values are.
    pub types: [ElementType; 2],
    /// The shape of one value.
    value_shape: Vec<usize>,
    /// The keys that stand for no entry, in the saved buckets of a dense table.
    blanks: Vec<Array>,
    contents: OnceCell<Contents>,
}

#[derive(Debug)]
struct Contents {
    /// The keys and the values that it was filled with.
    given: [Array; 2],
    lookup: Lookup,
    values: Value,
}

/// A table is only ever equal to itself.
impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Table {
    pub fn new(
        is_mutable: bool,
        types: [ElementType; 2],
        value_shape: Vec<usize>,
        blanks: Vec<Array>,
    ) -> Self {
        Self { is_mutable, types, value_shape, blanks, contents: OnceCell::new() }
    }

    pub fn is_filled(&self) -> bool {
        self.contents.get().is_some()
    }

    /// Gives it a value for each key. It may be given the same ones again.
    pub fn fill(&self, b: &mut Builder, [keys, values]: [Value; 2]) -> Result<()> {
        let given = [known(b, keys)?, known(b, values)?];
        if let Some(contents) = self.contents.get() {
            let changed = || Error::unsupported("it fills a table that has other entries already");
            return (contents.given == given).then_some(()).ok_or_else(changed);
        }
        let keys = Rows::new(&given[0], self.types[0], &[])?;
        let values = Rows::new(&given[1], self.types[1], &self.value_shape)?;
        if keys.count != values.count {
            let (keys, values) = (keys.count, values.count);
            return Err(Error::invalid(format!("a table has {keys} keys, but {values} values")));
        }
        let kept = self.entries(keys, values)?;
        let (keys, values) = (keys.take(&kept)?, values.take(&kept)?);
        let (keys, values) = (constant_array(b, &keys)?, constant_array(b, &values)?);
        let lookup = Lookup::new(b, keys, Repeated::First)?;
        self.contents.get_or_init(|| Contents { given, lookup, values });
        Ok(())
    }

    /// The row of each distinct key. A mutable table keeps a key's last value, and any other allows
    /// only one.
    fn entries(&self, keys: Rows<'_>, values: Rows<'_>) -> Result<Vec<usize>> {
        let (mut kept, mut places) = (Vec::new(), HashMap::with_capacity(keys.count));
        let is_blank =
            |row| self.blanks.iter().any(|it| element(it, 0) == element(keys.array, row));
        for row in (0..keys.count).filter(|&row| !is_blank(row)) {
            let place = *places.entry(element(keys.array, row)).or_insert(kept.len());
            match kept.get_mut(place) {
                None => kept.push(row),
                Some(earlier) if self.is_mutable => *earlier = row,
                Some(&mut earlier) if values.row(earlier).eq(values.row(row)) => {}
                Some(earlier) => {
                    let (key, first, second) = (shown(keys.array, row), *earlier + 1, row + 1);
                    return Err(Error::invalid(format!(
                        "a table's entries {first} and {second} give the key {key} different values"
                    ))
                    .with_remedy("TensorFlow refuses that too; list the key once"));
                }
            }
        }
        Ok(kept)
    }

    fn contents(&self) -> Result<&Contents> {
        self.contents.get().ok_or_else(|| {
            let (cause, remedy) = match self.is_mutable {
                true => {
                    ("no checkpoint holds its table", "give a SavedModel that tracks the table")
                }
                false => ("nothing fills its table", "save the model with the table's initializer"),
            };
            Error::invalid(cause).with_remedy(remedy)
        })
    }

    /// How many entries it has.
    pub fn size(&self, b: &Builder) -> Result<Expr> {
        Ok(b.dims(self.contents()?.values)?[0])
    }

    /// The value of each of `queries`.
    pub fn find(&self, b: &mut Builder, queries: Value, mut default: Value) -> Result<Value> {
        if !self.is_mutable {
            default = strings::reshape(b, default, &[])?;
        }
        let contents = self.contents()?;
        contents.lookup.values(b, queries, contents.values, default)
    }
}

pub(crate) fn known(b: &Builder, value: Value) -> Result<Array> {
    strings::as_constant_array(b, value).ok_or_else(|| {
        Error::unsupported("a table's keys and values must be constants")
            .with_remedy("compute them first, and make the table from the results")
    })
}

/// The bytes of an element of a tensor, or of one of some strings.
fn element(array: &Array, index: usize) -> &[u8] {
    match array {
        Array::Tensor(tensor) => {
            let size = tensor.dtype().size();
            &tensor.bytes()[index * size..][..size]
        }
        other => other.as_strings().map_or(&[], |strings| strings.get(index)),
    }
}

fn shown(keys: &Array, index: usize) -> String {
    match keys {
        Array::Tensor(keys) => keys.dtype().decode_int(keys.bits(index)).to_string(),
        _ => format!("{:?}", String::from_utf8_lossy(element(keys, index))),
    }
}

/// A tensor or strings, taken as a list of rows of one shape.
#[derive(Clone, Copy)]
struct Rows<'a> {
    array: &'a Array,
    shape: &'a [usize],
    width: usize,
    count: usize,
}

impl<'a> Rows<'a> {
    fn new(array: &'a Array, expected: ElementType, shape: &'a [usize]) -> Result<Self> {
        let width = shape.iter().fold(1_usize, |width, &dim| width.saturating_mul(dim));
        match array.array().map(|(own, dims)| (own, dims.iter().product::<usize>())) {
            Some((own, total)) if own == expected && width > 0 && total % width == 0 => {
                Ok(Self { array, shape, width, count: total / width })
            }
            _ => {
                let given = array.describe();
                Err(Error::invalid(format!(
                    "a table is given {given} for {expected}{shape:?} each"
                )))
            }
        }
    }

    fn row(self, row: usize) -> impl Iterator<Item = &'a [u8]> {
        (row * self.width..(row + 1) * self.width).map(move |index| element(self.array, index))
    }

    fn take(self, rows: &[usize]) -> Result<Array> {
        let shape = [&[rows.len()], self.shape].concat();
        let elements = rows.iter().flat_map(|&row| self.row(row));
        Ok(match self.array {
            Array::Tensor(all) if rows.len() == self.count => all.reshaped(&shape)?.into(),
            Array::Strings(all) if rows.len() == self.count => all.reshaped(&shape)?.into(),
            Array::Tensor(all) => {
                let bytes: Vec<u8> = elements.flatten().copied().collect();
                Tensor::from_bytes(all.dtype(), &shape, &bytes)?.into()
            }
            _ => Strings::new(&shape, elements)?.into(),
        })
    }
}
