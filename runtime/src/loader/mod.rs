//! Makes relocatable ELF objects executable, with no linker.
//!
//! Each object gets one mapping: a stub for every symbol, then its sections. The mapping is
//! written and relocated, and only then made executable and read-only.

mod imports;
mod relocate;

use std::collections::HashMap;

use memmap2::{Mmap, MmapMut};
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym};
use object::{LittleEndian, SymbolIndex, elf};

use relocate::{Machine, STUB_SIZE, Target};

use crate::program::KernelFn;
use crate::{Error, Result};

type Elf = elf::FileHeader64<LittleEndian>;
type Failure = Box<dyn std::error::Error>;

const ENDIAN: LittleEndian = LittleEndian;
const MAX_SECTION_ALIGNMENT: usize = 4096;

/// Loaded objects. Their functions are valid for as long as this lives.
#[derive(Default)]
pub(crate) struct Code {
    mappings: Vec<Mmap>,
    /// The mapping and the offset of each global function.
    functions: HashMap<Vec<u8>, (usize, usize)>,
}

impl Code {
    pub(crate) fn load(objects: &[Vec<u8>]) -> Result<Self> {
        let mut code = Self::default();
        for object in objects {
            code.add(object).map_err(|cause| Error::Link(cause.to_string()))?;
        }
        Ok(code)
    }

    pub(crate) fn kernel(&self, symbol: &str) -> Result<KernelFn> {
        let found = self.functions.get(symbol.as_bytes());
        let &(mapping, offset) =
            found.ok_or_else(|| Error::Link(format!("no kernel `{symbol}`")))?;
        let address = self.mappings[mapping][offset..].as_ptr();
        // SAFETY: the address is executable code, and a program is trusted to name only functions
        // that follow the kernels' convention.
        Ok(unsafe { std::mem::transmute::<*const u8, KernelFn>(address) })
    }

    fn add(&mut self, data: &[u8]) -> Result<(), Failure> {
        let header = Elf::parse(data)?;
        let machine = Machine::from_elf(header.e_machine(ENDIAN)).filter(|m| m.is_host());
        let machine = machine.ok_or("the object is for another architecture")?;
        let sections = header.sections(ENDIAN, data)?;
        let symbols = sections.symbols(ENDIAN, data, elf::SHT_SYMTAB)?;

        let (offsets, size) = lay_out(&sections, data, symbols.len() * STUB_SIZE)?;
        let mut image = MmapMut::map_anon(size.max(1))?;
        for (section, offset) in sections.iter().zip(&offsets) {
            if let Some(offset) = *offset {
                let contents = section.data(ENDIAN, data)?;
                image[offset..offset + contents.len()].copy_from_slice(contents);
            }
        }

        let base = image.as_ptr() as u64;
        let mut targets = vec![None; symbols.len()];
        for (SymbolIndex(index), symbol) in symbols.enumerate().skip(1) {
            let name = symbols.symbol_name(ENDIAN, symbol)?;
            let section = symbols.symbol_section(ENDIAN, symbol, SymbolIndex(index))?;
            let stub = base + (index * STUB_SIZE) as u64;
            let target = match section.and_then(|section| *offsets.get(section.0)?) {
                Some(start) => {
                    let offset = start.saturating_add(symbol.st_value(ENDIAN) as usize);
                    if offset > size {
                        return Err("a symbol is out of bounds".into());
                    }
                    if symbol.st_bind() != elf::STB_LOCAL && symbol.st_type() == elf::STT_FUNC {
                        self.functions.insert(name.to_vec(), (self.mappings.len(), offset));
                    }
                    Target { address: base + offset as u64, stub, imported: false }
                }
                None => match imports::address(name) {
                    Some(address) => Target { address, stub, imported: true },
                    None => continue,
                },
            };
            image[index * STUB_SIZE..][..STUB_SIZE].copy_from_slice(&machine.stub(target.address));
            targets[index] = Some(target);
        }

        for section in sections.iter() {
            let Some((relocations, _)) = section.rela(ENDIAN, data)? else { continue };
            let Some(&Some(start)) = offsets.get(section.info_link(ENDIAN).0) else { continue };
            for relocation in relocations {
                let index = relocation.r_sym(ENDIAN, false) as usize;
                let Some(&Some(target)) = targets.get(index) else {
                    let name = symbols.symbol_name(ENDIAN, symbols.symbol(SymbolIndex(index))?)?;
                    return Err(format!("undefined symbol `{}`", name.escape_ascii()).into());
                };
                let offset = start.saturating_add(relocation.r_offset(ENDIAN) as usize);
                let field = image.get_mut(offset..).ok_or("a relocation is out of bounds")?;
                let (kind, addend) =
                    (relocation.r_type(ENDIAN, false), relocation.r_addend(ENDIAN));
                machine.relocate(kind, field, base + offset as u64, target, addend)?;
            }
        }

        #[cfg(target_arch = "aarch64")]
        flush_instruction_cache(&image);
        self.mappings.push(image.make_exec()?);
        Ok(())
    }
}

/// Places the sections that the code needs from `start` on. Gives their offsets and the end.
fn lay_out(
    sections: &SectionTable<'_, Elf>,
    data: &[u8],
    start: usize,
) -> Result<(Vec<Option<usize>>, usize), Failure> {
    let (mut end, mut unclaimed) = (start, data.len());
    let mut offsets = Vec::new();
    for section in sections.iter() {
        let (name, flags) = (sections.section_name(ENDIAN, section)?, section.sh_flags(ENDIAN));
        // Kernels never unwind.
        if flags & u64::from(elf::SHF_ALLOC) == 0 || name == b".eh_frame" {
            offsets.push(None);
            continue;
        }
        let writable = flags & u64::from(elf::SHF_WRITE) != 0 && !name.starts_with(b".data.rel.ro");
        let alignment = (section.sh_addralign(ENDIAN) as usize).max(1);
        let size = section.data(ENDIAN, data)?.len();
        let is_stored = size as u64 == section.sh_size(ENDIAN);
        if (writable && size > 0) || !is_stored || alignment > MAX_SECTION_ALIGNMENT {
            return Err(
                format!("section {} is writable or over-aligned", name.escape_ascii()).into()
            );
        }
        unclaimed = unclaimed.checked_sub(size).ok_or("its sections overlap")?;
        end = end.next_multiple_of(alignment);
        offsets.push(Some(end));
        end += size;
    }
    Ok((offsets, end))
}

#[cfg(target_arch = "aarch64")]
fn flush_instruction_cache(code: &[u8]) {
    unsafe extern "C" {
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    let range = code.as_ptr_range();
    // SAFETY: the range is mapped and readable.
    unsafe { __clear_cache(range.start, range.end) };
}
