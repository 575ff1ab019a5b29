//! A kernel's ELF object, apart from the kernel's name, which holds its position in the program.

use std::collections::HashMap;
use std::fmt::Write;
use std::process::Command;

use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionFlags, elf};

use crate::Result;

/// It comes with LLVM 22, and reads the code of every target.
const DISASSEMBLER: &str = "llvm-objdump-22";

#[derive(Clone, Copy)]
pub struct MachineCode<'a> {
    object: &'a [u8],
    symbol: &'a str,
    /// Of all that is loaded: the instructions, their constants and what they refer to.
    pub digest: blake3::Hash,
}

impl<'a> MachineCode<'a> {
    /// The code of each function that the objects define, by its symbol.
    pub fn by_symbol(objects: &'a [Vec<u8>]) -> Result<HashMap<&'a str, Self>> {
        let mut found = HashMap::new();
        for object in objects {
            let file = ElfFile64::parse(&object[..])?;
            let loaded = describe_loaded_sections(&file)?;
            for function in file.symbols().filter(|s| s.is_global() && s.is_definition()) {
                let digest = blake3::hash(format!("{loaded}entry {}", function.address()).as_ref());
                let symbol = function.name()?;
                found.insert(symbol, Self { object, symbol, digest });
            }
        }
        Ok(found)
    }

    /// The instructions and the constants, without addresses, which one more instruction would shift.
    pub fn assembly(&self) -> Result<String> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, self.object)?;
        let output = Command::new(DISASSEMBLER)
            .args(["--disassemble", "--symbolize-operands", "--no-addresses", "--no-show-raw-insn"])
            .arg(file.path())
            .output()
            .map_err(|cause| format!("cannot start {DISASSEMBLER}: {cause}"))?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let text = String::from_utf8_lossy(&output.stdout).replace(self.symbol, "kernel");
        let mut assembly = String::new();
        for line in text.lines().skip_while(|line| !line.starts_with("Disassembly")).skip(1) {
            writeln!(assembly, "{}", line.trim())?;
        }
        let file: ElfFile64 = ElfFile64::parse(self.object)?;
        for section in file.sections().filter(|s| s.kind() != object::SectionKind::Text) {
            if is_loaded(&section) {
                for row in section.data()?.chunks(16) {
                    writeln!(assembly, "{} {row:02x?}", section.name()?)?;
                }
            }
        }
        Ok(assembly)
    }
}

fn is_loaded<'a>(section: &impl ObjectSection<'a>) -> bool {
    let allocated = u64::from(elf::SHF_ALLOC);
    matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & allocated != 0)
}

fn describe_loaded_sections(file: &ElfFile64) -> Result<String> {
    let mut text = String::new();
    for section in file.sections().filter(is_loaded) {
        let (size, alignment) = (section.size(), section.align());
        writeln!(text, "{} {size} {alignment} {}", section.index(), blake3::hash(section.data()?))?;
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else {
                return Err("an object has a relocation without a symbol".into());
            };
            let symbol = file.symbol_by_index(index)?;
            let referent = match symbol.section_index() {
                Some(section) => format!("{section}+{}", symbol.address()),
                None => symbol.name()?.to_owned(),
            };
            writeln!(text, "{offset} {:?} {referent} {}", relocation.flags(), relocation.addend())?;
        }
    }
    Ok(text)
}
