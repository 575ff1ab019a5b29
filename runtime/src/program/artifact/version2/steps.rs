//! The bytecode in version 2. A step is its instruction's name, then a record of its operands.

use super::sections::{decode, encode};
use super::wire::{Argument, Buffer, Call, Launch, StoredAs};
use crate::program::Instr;
use crate::program::artifact::{Problem, malformed, unknown};

/// Each step's name and operands.
pub(super) fn records(code: &[Instr]) -> Vec<(&'static [u8], Vec<u8>)> {
    code.iter().map(store).collect()
}

/// Reads what [`records`] gave. It is most of a body, so it is converted as it is read.
pub(super) fn read(bytes: &[u8]) -> Result<Vec<Instr>, Problem> {
    let (count, mut rest): (usize, _) = postcard::take_from_bytes(bytes).map_err(malformed)?;
    let mut code = Vec::with_capacity(count.min(rest.len()));
    for _ in 0..count {
        let (name, operands);
        ((name, operands), rest) = postcard::take_from_bytes(rest).map_err(malformed)?;
        code.push(restore(name, operands)?);
    }
    Ok(code)
}

/// Makes `store` and `restore` from rows of `name (the record's fields) = the instruction`. An
/// instruction or an operand that has no place in the rows does not compile.
macro_rules! steps {
    ($($name:literal ($($field:ident: $wire:ty),*) = $variant:ident $fields:tt;)*) => {
        fn store(instr: &Instr) -> (&'static [u8], Vec<u8>) {
            match instr {$(
                Instr::$variant $fields => {
                    let record: ($($wire,)*) = ($($field.store(),)*);
                    ($name, encode(&record))
                }
            )*}
        }

        fn restore(name: &[u8], operands: &[u8]) -> Result<Instr, Problem> {
            match name {
                $($name => {
                    let ($($field,)*): ($($wire,)*) = decode(operands)?;
                    $(let $field = StoredAs::restore($field)?;)*
                    Ok(Instr::$variant $fields)
                })*
                _ => Err(unknown("instruction", &String::from_utf8_lossy(name))),
            }
        }
    };
}

// The left sides are the format: a released one never changes.
steps! {
    b"int" (op: &str, dst: u32, a: u32, b: u32) = Int { op, dst, a, b };
    b"select" (dst: u32, condition: u32, a: u32, b: u32) = Select { dst, condition, a, b };
    b"copy" (dst: u32, src: u32) = Copy { dst, src };
    b"dim" (dst: u32, tensor: u32, axis: u32) = Dim { dst, tensor, axis };
    b"read" (dst: Vec<u32>, buffer: Buffer, dtype: &str) = Read { dst, buffer, dtype };
    b"write" (buffer: Buffer, dtype: &str, values: Vec<u32>) = Write { buffer, dtype, values };
    b"check" (condition: u32, message: &str, shown: Vec<u32>) = Check { condition, message, shown };
    b"expect" (tensor: u32, dtype: &str, rank: u32) = Expect { tensor, dtype, rank };
    b"arena" (dst: u32, bytes: u32) = Arena { dst, bytes };
    b"alloc" (dst: u32, dtype: &str, dims: Vec<u32>) = Alloc { dst, dtype, dims };
    b"reshape" (dst: u32, src: u32, dims: Vec<u32>) = Reshape { dst, src, dims };
    b"assign" (dst: u32, src: Argument) = Assign { dst, src };
    b"free" (register: u32) = Free(register);
    b"poison" (buffer: Buffer, bytes: u32) = Poison { buffer, bytes };
    b"launch" (launch: Launch<'_>) = Launch(launch);
    b"call" (call: Call<'_>) = Call(call);
    b"jump" (target: u32) = Jump { target };
    b"jump-unless" (condition: u32, target: u32) = JumpUnless { condition, target };
}
