//! The records of version 2, and how the parts of a program become them.
//!
//! These types are the format, in postcard's encoding, so **a released one never changes**. What a
//! later release may have more kinds of is stored by name, so that an older runtime can say which
//! one it lacks.

use serde::{Deserialize, Serialize};

use crate::program::artifact::{Problem, unknown};
use crate::program::{self as now, Int, IntOp, Obj};
use crate::{DType, ElementType, ValueType};

/// A type in memory that the file holds as a `Wire`.
pub(super) trait StoredAs<'a, Wire>: Sized {
    fn store(&'a self) -> Wire;
    fn restore(wire: Wire) -> Result<Self, Problem>;
}

#[derive(Serialize, Deserialize)]
pub(super) struct Weight<'a> {
    pub name: &'a str,
    pub dtype: &'a str,
    pub shape: Vec<usize>,
    /// From the start of the weights, in bytes.
    pub offset: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Metadata<'a> {
    pub name: &'a str,
    pub bytes: &'a [u8],
}

#[derive(Serialize, Deserialize)]
pub(super) struct Signature<'a> {
    #[serde(borrow)]
    pub inputs: Vec<Port<'a>>,
    pub outputs: Vec<Port<'a>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Port<'a> {
    pub name: &'a str,
    pub ty: Type<'a>,
    pub register: u32,
    /// The register of an input's default value.
    pub default: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Type<'a> {
    /// [`TENSOR`], [`SEQUENCE`], [`STRINGS`], or one of [`MAPS`].
    kind: &'a str,
    is_optional: bool,
    dtype: &'a str,
    dims: Option<Vec<Dim<'a>>>,
}

const TENSOR: &str = "tensor";
const SEQUENCE: &str = "sequence";
const STRINGS: &str = "strings";
/// The kind says what the keys are, and the dtype what the values are.
const MAPS: [(&str, ElementType); 2] =
    [("maps-by-i64", ElementType::Number(DType::I64)), ("maps-by-string", ElementType::String)];

#[derive(Serialize, Deserialize)]
enum Dim<'a> {
    Fixed(usize),
    Named(&'a str),
    Any,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Registers {
    /// For each integer register, its value if it is a literal.
    pub ints: Vec<Option<i64>>,
    /// For each object register, its position in `constants` if it is one.
    pub objects: Vec<Option<u32>>,
    /// For each constant, its position among the artifact's weights.
    pub constants: Vec<usize>,
}

/// A position in the bytecode, and the nodes that the steps from there on came from.
pub(super) type Source = (usize, String);

/// The positions of an input and of the output that is its next value.
pub(super) type State = (usize, usize);

#[derive(Serialize, Deserialize)]
pub(super) struct Caches<'a> {
    /// The registers of each dense shape, before and after a run.
    pub shapes: Vec<(u32, u32)>,
    /// For each state, its store if it is a cache.
    #[serde(borrow)]
    pub stores: Vec<Option<Store<'a>>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Store<'a> {
    dtype: &'a str,
    axis: usize,
    positions_last: bool,
    /// The positions in a tile.
    tile: usize,
    /// A position in `shapes`.
    shape: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Kernel<'a> {
    symbol: &'a str,
    messages: Vec<&'a str>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct CpuCode<'a> {
    pub architecture: &'a str,
    pub features: Vec<&'a str>,
    pub objects: Vec<&'a [u8]>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Buffer {
    object: u32,
    offset: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Argument {
    is_moved: bool,
    register: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Launch<'a> {
    kernel: u32,
    buffers: Vec<Buffer>,
    sizes: Vec<u32>,
    tasks: u32,
    scratch: u32,
    work: u32,
    flops: u32,
    bytes: u32,
    name: &'a str,
    types: &'a str,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Call<'a> {
    builtin: &'a str,
    inputs: Vec<Argument>,
    ints: Vec<u32>,
    results: Vec<u32>,
}

#[cfg(feature = "vulkan")]
#[derive(Serialize, Deserialize)]
pub(super) struct Shader<'a> {
    kernel: u32,
    condition: Option<u32>,
    written: Vec<u32>,
    #[serde(borrow)]
    features: Vec<&'a str>,
    words: Vec<u32>,
}

/// Stores a struct field by field. A field that only one side has does not compile.
macro_rules! stored_by_fields {
    ($($memory:ident as $wire:ty { $($field:ident),* })*) => {$(
        impl<'a> StoredAs<'a, $wire> for now::$memory {
            fn store(&'a self) -> $wire {
                type Wire<'a> = $wire;
                Wire { $($field: self.$field.store()),* }
            }

            fn restore(wire: $wire) -> Result<Self, Problem> {
                Ok(Self { $($field: StoredAs::restore(wire.$field)?),* })
            }
        }
    )*};
}

stored_by_fields! {
    Buffer as Buffer { object, offset }
    Call as Call<'a> { builtin, inputs, ints, results }
    KernelEntry as Kernel<'a> { symbol, messages }
    Launch as Launch<'a> { kernel, buffers, sizes, tasks, scratch, work, flops, bytes, name, types }
}

#[cfg(feature = "vulkan")]
stored_by_fields! {
    Shader as Shader<'a> { kernel, condition, written, features, words }
}

/// Stores a type by two expressions. Restoring may use `?`.
macro_rules! stored_by {
    ($($memory:ty as $wire:ty: |$this:ident| $store:expr, |$stored:ident| $restore:expr;)*) => {$(
        impl<'a> StoredAs<'a, $wire> for $memory {
            fn store(&'a self) -> $wire {
                let $this = self;
                $store
            }

            fn restore($stored: $wire) -> Result<Self, Problem> {
                let restored = $restore;
                Ok(restored)
            }
        }
    )*};
}

stored_by! {
    u32 as u32: |number| *number, |number| number;
    Option<u32> as Option<u32>: |number| *number, |number| number;
    Int as u32: |register| register.0, |number| Int(number);
    Obj as u32: |register| register.0, |number| Obj(number);
    String as &'a str: |text| text, |text| text.to_owned();
    DType as &'a str: |dtype| dtype.name(), |name| name.parse().map_err(|_| unknown("dtype", name))?;
}

macro_rules! int_op_words {
    ($($op:ident $word:literal),*) => {
        stored_by! {
            IntOp as &'a str: |op| match op { $(IntOp::$op => $word),* }, |word| match word {
                $($word => IntOp::$op,)*
                _ => return Err(unknown("integer operation", word)),
            };
        }
    };
}

int_op_words!(Add "add", Sub "sub", Mul "mul", Div "div", Mod "mod", Min "min", Max "max",
    Eq "eq", Ne "ne", Lt "lt", Le "le");

impl<'a, Wire, T: StoredAs<'a, Wire>> StoredAs<'a, Vec<Wire>> for Vec<T> {
    fn store(&'a self) -> Vec<Wire> {
        self.iter().map(T::store).collect()
    }

    fn restore(wire: Vec<Wire>) -> Result<Self, Problem> {
        let mut items = Vec::with_capacity(wire.len());
        for item in wire {
            items.push(T::restore(item)?);
        }
        Ok(items)
    }
}

impl<'a, Wire, T: StoredAs<'a, Wire>> StoredAs<'a, Wire> for Box<T> {
    fn store(&'a self) -> Wire {
        T::store(self)
    }

    fn restore(wire: Wire) -> Result<Self, Problem> {
        T::restore(wire).map(Box::new)
    }
}

impl StoredAs<'_, Argument> for now::Argument {
    fn store(&self) -> Argument {
        let (Self::Share(Obj(register)) | Self::Move(Obj(register))) = *self;
        Argument { is_moved: matches!(self, Self::Move(_)), register }
    }

    fn restore(Argument { is_moved, register }: Argument) -> Result<Self, Problem> {
        Ok(if is_moved { Self::Move(Obj(register)) } else { Self::Share(Obj(register)) })
    }
}

impl<'a> StoredAs<'a, Store<'a>> for now::Cache {
    fn store(&'a self) -> Store<'a> {
        let (now::CacheLayout { axis, positions_last }, shape) = (self.layout, self.shape);
        Store { dtype: self.dtype.name(), axis, positions_last, tile: now::CACHE_TILE, shape }
    }

    fn restore(wire: Store<'a>) -> Result<Self, Problem> {
        let Store { dtype, axis, positions_last, tile, shape } = wire;
        if tile != now::CACHE_TILE {
            return Err(unknown("size of a cache's tile", &tile.to_string()));
        }
        let layout = now::CacheLayout { axis, positions_last };
        Ok(Self { dtype: DType::restore(dtype)?, layout, shape })
    }
}

impl<'a> StoredAs<'a, Dim<'a>> for crate::Dim {
    fn store(&'a self) -> Dim<'a> {
        match self {
            Self::Fixed(size) => Dim::Fixed(*size),
            Self::Named(name) => Dim::Named(name),
            Self::Any => Dim::Any,
        }
    }

    fn restore(wire: Dim<'a>) -> Result<Self, Problem> {
        Ok(match wire {
            Dim::Fixed(size) => Self::Fixed(size),
            Dim::Named(name) => Self::Named(name.to_owned()),
            Dim::Any => Self::Any,
        })
    }
}

impl<'a> StoredAs<'a, Type<'a>> for ValueType {
    fn store(&'a self) -> Type<'a> {
        let (kind, dtype, dims) = match self {
            Self::Tensor { dtype, dims } => (TENSOR, dtype.name(), Some(dims)),
            Self::UnrankedTensor { dtype } => (TENSOR, dtype.name(), None),
            Self::Sequence { dtype, dims } => (SEQUENCE, dtype.name(), dims.as_ref()),
            Self::Strings { dims } => (STRINGS, ElementType::String.name(), Some(dims)),
            Self::Maps { keys, values, dims } => {
                let kind = MAPS.iter().find(|(_, own)| own == keys).map_or("maps", |row| row.0);
                (kind, values.name(), Some(dims))
            }
            // An optional of an optional takes the same values as one alone.
            Self::Optional(content) => return Type { is_optional: true, ..content.store() },
        };
        Type { kind, is_optional: false, dtype, dims: dims.map(Vec::store) }
    }

    fn restore(wire: Type<'a>) -> Result<Self, Problem> {
        let dtype = || DType::restore(wire.dtype);
        let keys = MAPS.iter().find(|(kind, _)| *kind == wire.kind);
        let content = match (wire.kind, wire.dims.map(Vec::restore).transpose()?, keys) {
            (SEQUENCE, dims, _) => Self::Sequence { dtype: dtype()?, dims },
            (TENSOR, Some(dims), _) => Self::Tensor { dtype: dtype()?, dims },
            (TENSOR, None, _) => Self::UnrankedTensor { dtype: dtype()? },
            (STRINGS, Some(dims), _) => Self::Strings { dims },
            (_, Some(dims), Some(&(_, keys))) => {
                let values = wire.dtype.parse().map_err(|_| unknown("dtype", wire.dtype))?;
                Self::Maps { keys, values, dims }
            }
            _ => return Err(unknown("kind of value", wire.kind)),
        };
        Ok(if wire.is_optional { Self::Optional(Box::new(content)) } else { content })
    }
}
