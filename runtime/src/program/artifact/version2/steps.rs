//! The bytecode in version 2. A step is its instruction's name, then a record of its operands.

use serde::{Deserialize, Serialize};

use super::sections::{decode, encode};
use super::wire::{Argument, Buffer, Call, Launch, StoredAs};
use crate::program::Instr;
use crate::program::artifact::{Problem, unknown};

#[derive(Serialize, Deserialize)]
pub(super) struct Step<'a, Bytes> {
    name: &'a str,
    operands: Bytes,
}

/// Makes `store` and `restore` from rows of `name (the record's fields) = the instruction`. An
/// instruction or an operand that has no place in the rows does not compile.
macro_rules! steps {
    ($($name:literal ($($field:ident: $wire:ty),*) = $variant:ident $fields:tt;)*) => {
        pub(super) fn store(instr: &Instr) -> Step<'static, Vec<u8>> {
            match instr {$(
                Instr::$variant $fields => {
                    let record: ($($wire,)*) = ($($field.store(),)*);
                    Step { name: $name, operands: encode(&record) }
                }
            )*}
        }

        pub(super) fn restore(step: Step<'_, &[u8]>) -> Result<Instr, Problem> {
            match step.name {
                $($name => {
                    let ($($field,)*): ($($wire,)*) = decode(step.operands)?;
                    $(let $field = StoredAs::restore($field)?;)*
                    Ok(Instr::$variant $fields)
                })*
                name => Err(unknown("instruction", name)),
            }
        }
    };
}

// The left sides are the format: a released one never changes.
steps! {
    "int" (op: &str, dst: u32, a: u32, b: u32) = Int { op, dst, a, b };
    "select" (dst: u32, condition: u32, a: u32, b: u32) = Select { dst, condition, a, b };
    "copy" (dst: u32, src: u32) = Copy { dst, src };
    "dim" (dst: u32, tensor: u32, axis: u32) = Dim { dst, tensor, axis };
    "read" (dst: Vec<u32>, buffer: Buffer, dtype: &str) = Read { dst, buffer, dtype };
    "write" (buffer: Buffer, dtype: &str, values: Vec<u32>) = Write { buffer, dtype, values };
    "check" (condition: u32, message: &str, shown: Vec<u32>) = Check { condition, message, shown };
    "expect" (tensor: u32, dtype: &str, rank: u32) = Expect { tensor, dtype, rank };
    "arena" (dst: u32, bytes: u32) = Arena { dst, bytes };
    "alloc" (dst: u32, dtype: &str, dims: Vec<u32>) = Alloc { dst, dtype, dims };
    "reshape" (dst: u32, src: u32, dims: Vec<u32>) = Reshape { dst, src, dims };
    "assign" (dst: u32, src: Argument) = Assign { dst, src };
    "free" (register: u32) = Free(register);
    "poison" (buffer: Buffer, bytes: u32) = Poison { buffer, bytes };
    "launch" (launch: Launch<'_>) = Launch(launch);
    "call" (call: Call<'_>) = Call(call);
    "jump" (target: u32) = Jump { target };
    "jump-unless" (condition: u32, target: u32) = JumpUnless { condition, target };
}
