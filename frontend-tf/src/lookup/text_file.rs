//! Reads a table's entries from the lines of a text file.
//!
//! As in TensorFlow, a line may end in CRLF, an empty one is an error, and a byte order mark is a part
//! of the first line: the model was trained with that key.

use tensmith_ir::runtime::Value as Array;
use tensmith_ir::{DType, ElementType, Error, Result, Strings, Tensor};

/// What of a line is its key, or its value.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    WholeLine,
    LineNumber,
    Column(usize),
}

pub(crate) struct TextFile {
    /// The key's and the value's.
    pub fields: [Field; 2],
    pub delimiter: u8,
    /// How many lines to read, if not all.
    pub length: Option<usize>,
    /// What is added to line numbers.
    pub offset: i64,
}

impl TextFile {
    /// The keys and the values, of these `types`.
    pub fn read(&self, text: &[u8], types: [ElementType; 2]) -> Result<[Array; 2]> {
        let lines = self.lines(text)?;
        let column = |n: usize| self.column(&lines, self.fields[n], types[n]);
        Ok([column(0)?, column(1)?])
    }

    fn lines<'t>(&self, text: &'t [u8]) -> Result<Vec<&'t [u8]>> {
        let ended = text.split(|&byte| byte == b'\n');
        let mut lines: Vec<_> =
            ended.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect();
        lines.pop_if(|last| last.is_empty());
        let (found, needed) = (lines.len(), self.length.unwrap_or(lines.len()).max(1));
        if found < needed {
            return Err(refusal(format!("it has {found} lines, but the table needs {needed}")));
        }
        lines.truncate(needed);
        match lines.iter().position(|line| line.is_empty()) {
            Some(empty) => Err(refusal(format!("line {} is empty", empty + 1))),
            None => Ok(lines),
        }
    }

    fn column(&self, lines: &[&[u8]], field: Field, ty: ElementType) -> Result<Array> {
        let shape = [lines.len()];
        let texts = match field {
            Field::WholeLine => lines.to_vec(),
            Field::LineNumber => {
                let numbers = (0..lines.len() as i64).map(|line| line.wrapping_add(self.offset));
                return Ok(Tensor::from_vec(&shape, numbers.collect())?.into());
            }
            Field::Column(column) => {
                let cells = lines.iter().zip(1..).map(|(line, number)| {
                    let cell = line.split(|&byte| byte == self.delimiter).nth(column);
                    cell.ok_or_else(|| {
                        refusal(format!("line {number} has no column {}", column + 1))
                    })
                });
                cells.collect::<Result<_>>()?
            }
        };
        let ElementType::Number(dtype) = ty else { return Ok(Strings::new(&shape, texts)?.into()) };
        let numbers = texts.iter().zip(1..).map(|(text, number)| {
            self.number(text, dtype).ok_or_else(|| {
                let text = String::from_utf8_lossy(&text[..text.len().min(40)]);
                refusal(format!("line {number} has {text:?}, which is no {dtype}"))
            })
        });
        Ok(Tensor::from_bits(dtype, &shape, numbers.collect::<Result<Vec<_>>>()?)?.into())
    }

    /// The bits of the number that `text` spells.
    fn number(&self, text: &[u8], dtype: DType) -> Option<u64> {
        let text = str::from_utf8(text.trim_ascii()).ok()?;
        Some(match dtype {
            // TensorFlow adds the offset to these too, and to no other column.
            DType::I32 => {
                dtype.encode_int(text.parse::<i32>().ok()?.wrapping_add(self.offset as i32).into())
            }
            DType::I64 => text.parse::<i64>().ok()? as u64,
            DType::F32 => text.parse::<f32>().ok()?.to_bits().into(),
            DType::F64 => text.parse::<f64>().ok()?.to_bits(),
            _ => return None,
        })
    }
}

fn refusal(cause: String) -> Error {
    Error::invalid(cause)
        .with_remedy("TensorFlow refuses that too; use the file that the model was saved with")
}
