//! Reads the body of version 1: an [`Index`] and a [`Body`] in postcard's encoding, then the ELF
//! objects.
//!
//! These types are the format, down to the order of their fields and variants. **Never change them.**
//! When a type in memory changes, change the conversion.

use serde::Deserialize;

use super::file::{WeightBytes, padded_size};
use super::{Artifact, Entry, ONLY_ENTRY, Problem, Weight, malformed};
use crate::program::{self as now, Int, Obj, Program};

#[derive(Deserialize)]
struct Index {
    object_sizes: Vec<usize>,
    /// They follow one another, each padded.
    constants: Vec<(DType, Vec<usize>)>,
}

#[derive(Deserialize)]
struct Body {
    input_ports: Vec<Port>,
    output_ports: Vec<Port>,
    /// Each input's register, and that of its default.
    inputs: Vec<(u32, Option<u32>)>,
    outputs: Vec<u32>,
    ints: Vec<Option<i64>>,
    objects: Vec<Option<u32>>,
    code: Vec<Instr>,
    sources: Vec<(usize, String)>,
    /// Each one's symbol and messages.
    kernels: Vec<(String, Vec<String>)>,
    /// The architecture and the features.
    cpu: Option<(String, Vec<String>)>,
    poisons: bool,
}

#[derive(Deserialize)]
struct Port {
    name: String,
    ty: Type<Content>,
    has_default: bool,
}

#[derive(Deserialize)]
enum Type<Inner> {
    Tensor(DType, Vec<Dim>),
    UnrankedTensor(DType),
    Sequence(DType, Option<Vec<Dim>>),
    Optional(Inner),
}

/// What an optional holds is never another optional: a file could nest those until the stack is
/// used up.
type Content = Type<Nothing>;

#[derive(Deserialize)]
enum Nothing {}

#[derive(Deserialize)]
enum Dim {
    Fixed(usize),
    Named(String),
    Any,
}

/// A position in [`DTYPES`].
#[derive(Deserialize)]
struct DType(usize);

const DTYPES: [crate::DType; 23] = {
    use crate::DType::*;
    [
        Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64, F8E4M3FN, F8E4M3FNUZ,
        F8E5M2, F8E5M2FNUZ, F8E8M0, F4E2M1, I4, U4, I2, U2,
    ]
};

/// A position in [`INT_OPS`].
#[derive(Deserialize)]
struct IntOp(usize);

const INT_OPS: [now::IntOp; 11] = {
    use now::IntOp::*;
    [Add, Sub, Mul, Div, Mod, Min, Max, Eq, Ne, Lt, Le]
};

/// The registers of an object and of an offset.
#[derive(Deserialize)]
struct Buffer(u32, u32);

#[derive(Deserialize)]
enum Argument {
    Share(u32),
    Move(u32),
}

/// [`Instr::convert`] names the fields. Most numbers are registers.
#[derive(Deserialize)]
enum Instr {
    Int(IntOp, u32, u32, u32),
    Select(u32, u32, u32, u32),
    Copy(u32, u32),
    Dim(u32, u32, u32),
    Read(Vec<u32>, Buffer, DType),
    Write(Buffer, DType, Vec<u32>),
    Check(u32, String, Vec<u32>),
    Expect(u32, DType, u32),
    Arena(u32, u32),
    Alloc(u32, DType, Vec<u32>),
    Reshape(u32, u32, Vec<u32>),
    Assign(u32, Argument),
    Free(u32),
    Poison(Buffer, u32),
    Launch(u32, Vec<Buffer>, Vec<u32>, [u32; 5], String, String),
    Call(String, Vec<Argument>, Vec<u32>, Vec<u32>),
    Jump(u32),
    JumpUnless(u32, u32),
}

pub(super) fn read(body: &[u8], bytes: &WeightBytes<'_>) -> Result<Artifact, Problem> {
    let ((index, body), mut rest): ((Index, Body), _) =
        postcard::take_from_bytes(body).map_err(malformed)?;
    let mut program = body.convert()?;
    for size in index.object_sizes {
        let object = rest.split_off(..size).ok_or_else(|| malformed("an object is cut short"))?;
        program.object_code.push(object.to_vec());
    }
    let (mut weights, mut offset) = (Vec::new(), 0);
    for (position, (dtype, shape)) in index.constants.into_iter().enumerate() {
        let tensor = bytes.window(dtype.convert()?, &shape, offset)?;
        offset += padded_size(&tensor);
        weights.push(Weight { name: format!("c{position}").into(), tensor });
    }
    let entry = Entry::with_weights(ONLY_ENTRY, program, (0..weights.len()).collect(), &weights)?;
    Ok(Artifact { entries: vec![entry], weights, metadata: Default::default() })
}

impl Body {
    /// The program, without its constants and objects.
    fn convert(self) -> Result<Program, Problem> {
        let ports =
            |ports: Vec<Port>| ports.into_iter().map(Port::convert).collect::<Result<_, _>>();
        let (inputs, outputs) = (ports(self.input_ports)?, ports(self.output_ports)?);
        let input = |(register, default): (u32, Option<u32>)| (Obj(register), default.map(Obj));
        let kernel = |(symbol, messages)| now::KernelEntry { symbol, messages };
        let mut code = Vec::with_capacity(self.code.len());
        for instr in self.code {
            code.push(instr.convert()?);
        }
        Ok(Program {
            signature: crate::Signature { inputs, outputs },
            inputs: self.inputs.into_iter().map(input).collect(),
            outputs: self.outputs.into_iter().map(Obj).collect(),
            ints: self.ints,
            objects: self.objects,
            code,
            sources: self.sources,
            kernels: self.kernels.into_iter().map(kernel).collect(),
            cpu: self.cpu.map(|(architecture, features)| now::Cpu { architecture, features }),
            poisons: self.poisons,
            ..Program::default()
        })
    }
}

impl Port {
    fn convert(self) -> Result<crate::Port, Problem> {
        let ty = self.ty.convert(|content| content.convert(|nothing| match nothing {}))?;
        Ok(crate::Port::new(&self.name, ty, self.has_default))
    }
}

impl<Inner> Type<Inner> {
    fn convert(
        self,
        inner: fn(Inner) -> Result<crate::ValueType, Problem>,
    ) -> Result<crate::ValueType, Problem> {
        use crate::ValueType::{Optional, Sequence, Tensor, UnrankedTensor};
        let all = |dims: Vec<Dim>| dims.into_iter().map(Dim::convert).collect();
        Ok(match self {
            Self::Tensor(dtype, dims) => Tensor { dtype: dtype.convert()?, dims: all(dims) },
            Self::UnrankedTensor(dtype) => UnrankedTensor { dtype: dtype.convert()? },
            Self::Sequence(dtype, dims) => {
                Sequence { dtype: dtype.convert()?, dims: dims.map(all) }
            }
            Self::Optional(content) => Optional(Box::new(inner(content)?)),
        })
    }
}

impl Dim {
    fn convert(self) -> crate::Dim {
        match self {
            Self::Fixed(size) => crate::Dim::Fixed(size),
            Self::Named(name) => crate::Dim::Named(name),
            Self::Any => crate::Dim::Any,
        }
    }
}

impl DType {
    fn convert(self) -> Result<crate::DType, Problem> {
        DTYPES.get(self.0).copied().ok_or_else(|| malformed("a dtype is unknown"))
    }
}

impl IntOp {
    fn convert(self) -> Result<now::IntOp, Problem> {
        INT_OPS.get(self.0).copied().ok_or_else(|| malformed("an integer operation is unknown"))
    }
}

impl Buffer {
    fn convert(self) -> now::Buffer {
        now::Buffer { object: Obj(self.0), offset: Int(self.1) }
    }
}

impl Argument {
    fn convert(self) -> now::Argument {
        match self {
            Self::Share(register) => now::Argument::Share(Obj(register)),
            Self::Move(register) => now::Argument::Move(Obj(register)),
        }
    }
}

impl Instr {
    fn convert(self) -> Result<now::Instr, Problem> {
        use now::Instr as Now;
        let ints = |registers: Vec<u32>| registers.into_iter().map(Int).collect();
        Ok(match self {
            Self::Int(op, dst, a, b) => {
                Now::Int { op: op.convert()?, dst: Int(dst), a: Int(a), b: Int(b) }
            }
            Self::Select(dst, condition, a, b) => {
                Now::Select { dst: Int(dst), condition: Int(condition), a: Int(a), b: Int(b) }
            }
            Self::Copy(dst, src) => Now::Copy { dst: Int(dst), src: Int(src) },
            Self::Dim(dst, tensor, axis) => Now::Dim { dst: Int(dst), tensor: Obj(tensor), axis },
            Self::Read(dst, buffer, dtype) => {
                Now::Read { dst: ints(dst), buffer: buffer.convert(), dtype: dtype.convert()? }
            }
            Self::Write(buffer, dtype, values) => Now::Write {
                buffer: buffer.convert(),
                dtype: dtype.convert()?,
                values: ints(values),
            },
            Self::Check(condition, message, shown) => {
                Now::Check { condition: Int(condition), message, shown: ints(shown) }
            }
            Self::Expect(tensor, dtype, rank) => {
                Now::Expect { tensor: Obj(tensor), dtype: dtype.convert()?, rank }
            }
            Self::Arena(dst, bytes) => Now::Arena { dst: Obj(dst), bytes: Int(bytes) },
            Self::Alloc(dst, dtype, dims) => {
                Now::Alloc { dst: Obj(dst), dtype: dtype.convert()?, dims: ints(dims) }
            }
            Self::Reshape(dst, src, dims) => {
                Now::Reshape { dst: Obj(dst), src: Obj(src), dims: ints(dims) }
            }
            Self::Assign(dst, src) => Now::Assign { dst: Obj(dst), src: src.convert() },
            Self::Free(register) => Now::Free(Obj(register)),
            Self::Poison(buffer, bytes) => {
                Now::Poison { buffer: buffer.convert(), bytes: Int(bytes) }
            }
            Self::Launch(kernel, buffers, sizes, amounts, name, types) => {
                let buffers = buffers.into_iter().map(Buffer::convert).collect();
                let (sizes, [tasks, scratch, work, flops, bytes]) = (ints(sizes), amounts.map(Int));
                Now::Launch(Box::new(now::Launch {
                    kernel,
                    buffers,
                    sizes,
                    tasks,
                    scratch,
                    work,
                    flops,
                    bytes,
                    name,
                    types,
                }))
            }
            Self::Call(builtin, inputs, integers, results) => Now::Call(Box::new(now::Call {
                builtin,
                inputs: inputs.into_iter().map(Argument::convert).collect(),
                ints: ints(integers),
                results: results.into_iter().map(Obj).collect(),
            })),
            Self::Jump(target) => Now::Jump { target },
            Self::JumpUnless(condition, target) => {
                Now::JumpUnless { condition: Int(condition), target }
            }
        })
    }
}
