//! All that a compiled model does, in a form that is the same if two builds made the same.
//!
//! It is the runtime's own listing of the bytecode, with whatever is numbered by position named by
//! content: a kernel by its machine code, a constant by its bytes, and an integer register by the
//! step that first writes it. One more kernel or step then leaves the other lines as they were.
//! Labels that only profiles and errors show, such as the source nodes, are left out.

use std::collections::HashMap;

use tensmith_runtime::program::{Instr, Program};

use crate::Result;
use crate::build::Compiled;
use crate::machine_code::MachineCode;

/// How many hexadecimal digits of a digest make a name. Sixteen do not collide by chance.
const NAME_DIGITS: usize = 16;

pub struct Listing<'a> {
    pub lines: Vec<String>,
    /// In the order of the bytecode.
    pub launches: Vec<Launch<'a>>,
}

pub struct Launch<'a> {
    /// The kernel's symbol.
    pub name: &'a str,
    /// The model's nodes that it computes.
    pub source: &'a str,
    pub code: MachineCode<'a>,
    /// The constants among its buffers.
    pub weights: Vec<String>,
    /// Its sizes, tasks, scratch memory, and the estimate of work that decides on threads.
    pub settings: String,
}

impl<'a> Listing<'a> {
    pub fn of(compiled: &'a Compiled) -> Result<Self> {
        let program = &compiled.program;
        let machine_code = MachineCode::by_symbol(program.object_code())?;
        let mut names = Names::of_constants(compiled);
        let mut lines = vec![format!("cpu {:?}", program.cpu())];
        let mut launches = Vec::new();
        for (step, instr) in program.code().iter().enumerate() {
            let Instr::Launch(launch) = instr else {
                lines.push(names.rename_step(&program.show(instr)));
                continue;
            };
            let name = &program.kernels()[launch.kernel as usize].symbol[..];
            let code = *machine_code.get(name).ok_or(format!("no object defines `{name}`"))?;
            let text = format!("{} work {}", program.show(instr), program.show_int(launch.work));
            let (buffers, settings) = text
                .split_once('(')
                .and_then(|(_, operands)| operands.split_once(") "))
                .ok_or(format!("cannot read the step `{text}`"))?;
            let weights = words(buffers).filter_map(|word| names.constants.get(word));
            let (weights, settings) = (weights.cloned().collect(), names.rename(settings));
            let kernel = &code.digest.to_hex()[..NAME_DIGITS];
            lines.push(format!("launch {kernel}({}) {settings}", names.rename(buffers)));
            launches.push(Launch { name, source: program.source(step), code, weights, settings });
        }
        lines.extend(declarations(program, &names));
        Ok(Self { lines, launches })
    }
}

/// The inputs, outputs and constants, sorted so that the order of the constants does not count.
fn declarations(program: &Program, names: &Names) -> Vec<String> {
    let text = program.to_string();
    let starting = |word| text.lines().filter(move |line| line.starts_with(word));
    let mut constants: Vec<_> = starting("const ").map(|line| names.rename(line)).collect();
    constants.sort();
    let ports = starting("input ").chain(starting("output "));
    ports.map(|line| names.rename(line)).chain(constants).collect()
}

/// New names for the constants `c0`, `c1`, ... and the integer registers `i0`, `i1`, ...
#[derive(Default)]
struct Names {
    constants: HashMap<String, String>,
    registers: HashMap<String, String>,
    /// How many registers have been named after each text. No two may get the same name.
    definitions: HashMap<String, usize>,
}

impl Names {
    fn of_constants(compiled: &Compiled) -> Self {
        let tensors = compiled.program.constants().iter().zip(&compiled.weight_digests);
        let constants = tensors.enumerate().map(|(index, (tensor, digest))| {
            let content = format!("{} {:?} {digest}", tensor.dtype(), tensor.shape());
            (format!("c{index}"), format!("c_{}", name_after(&content)))
        });
        Self { constants: constants.collect(), ..Self::default() }
    }

    /// Names the registers that a step such as `i3 = mul 8, i0` is the first to write.
    fn rename_step(&mut self, step: &str) -> String {
        if let Some((written, formula)) = step.split_once(" = ") {
            let formula = self.rename(formula);
            for register in written.split(", ").filter(|word| is_integer_register(word)) {
                if !self.registers.contains_key(register) {
                    let count = self.definitions.entry(formula.clone()).or_default();
                    *count += 1;
                    let name = format!("i_{}", name_after(&format!("{formula} {count}")));
                    self.registers.insert(register.to_owned(), name);
                }
            }
        }
        self.rename(step)
    }

    fn rename(&self, text: &str) -> String {
        // Only dtypes and messages follow these, and there `i32` is no register.
        let literal_from = if text.starts_with("expect ") { ',' } else { ':' };
        let (operands, rest) = text.split_at(text.find(['"', literal_from]).unwrap_or(text.len()));
        let (mut renamed, mut previous) = (String::new(), "");
        for piece in operands.split_inclusive(is_separator) {
            let word = piece.trim_end_matches(is_separator);
            let is_dtype = ["read", "write", "alloc"].contains(&previous);
            let name = self.constants.get(word).or(self.registers.get(word));
            renamed += name.filter(|_| !is_dtype).map_or(word, String::as_str);
            renamed += &piece[word.len()..];
            previous = word;
        }
        renamed + rest
    }
}

fn name_after(content: &str) -> String {
    blake3::hash(content.as_bytes()).to_hex()[..NAME_DIGITS].to_owned()
}

fn is_separator(character: char) -> bool {
    !character.is_alphanumeric() && character != '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_separator)
}

fn is_integer_register(word: &str) -> bool {
    word.strip_prefix('i').is_some_and(|number| number.parse::<u32>().is_ok())
}
