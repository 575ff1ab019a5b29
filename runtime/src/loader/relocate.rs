//! The relocations of position-independent code, from each architecture's ELF ABI.

use object::elf;

/// A stub jumps to a symbol wherever it is. Its second half, the address, doubles as the symbol's
/// entry in the global offset table.
pub(super) const STUB_SIZE: usize = 16;
const TABLE_ENTRY_OFFSET: u64 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Machine {
    X86_64,
    AArch64,
}

/// The symbol that a relocation refers to.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) address: u64,
    pub(super) stub: u64,
    /// Whether it lies outside the object, and so perhaps beyond the reach of a call.
    pub(super) imported: bool,
}

/// What to store in a relocated field.
enum Patch {
    Quad(i64),
    /// The bits of a 32-bit word under `mask`.
    Word {
        mask: u32,
        bits: u32,
    },
}

impl Patch {
    fn field(value: i64, width: u32, position: u32) -> Self {
        let mask = u32::MAX >> (32 - width) << position;
        Patch::Word { mask, bits: (value as u32) << position & mask }
    }
}

/// `value`, if it is a signed number of `width` bits.
fn signed(value: i64, width: u32) -> Result<i64, String> {
    let fits = value << (64 - width) >> (64 - width) == value;
    if fits { Ok(value) } else { Err(format!("a relocation does not fit in {width} bits")) }
}

impl Machine {
    pub(super) fn from_elf(machine: u16) -> Option<Self> {
        match machine {
            elf::EM_X86_64 => Some(Machine::X86_64),
            elf::EM_AARCH64 => Some(Machine::AArch64),
            _ => None,
        }
    }

    pub(super) fn is_host(self) -> bool {
        match self {
            Machine::X86_64 => cfg!(target_arch = "x86_64"),
            Machine::AArch64 => cfg!(target_arch = "aarch64"),
        }
    }

    pub(super) fn stub(self, address: u64) -> [u8; STUB_SIZE] {
        let jump: u64 = match self {
            // jmp [rip + 2]; int3; int3
            Machine::X86_64 => 0xcccc_0000_0002_25ff,
            // ldr x16, . + 8; br x16
            Machine::AArch64 => 0xd61f_0200_5800_0050,
        };
        (u128::from(address) << 64 | u128::from(jump)).to_le_bytes()
    }

    /// Patches the start of `field`, which will be at the address `place`.
    pub(super) fn relocate(
        self,
        kind: u32,
        field: &mut [u8],
        place: u64,
        target: Target,
        addend: i64,
    ) -> Result<(), String> {
        let place = place as i64;
        let with_addend = |address: u64| (address as i64).wrapping_add(addend);
        let absolute = with_addend(target.address);
        let near = if target.imported { with_addend(target.stub) } else { absolute };
        let entry = with_addend(target.stub + TABLE_ENTRY_OFFSET);
        let relative32 =
            |to: i64| signed(to.wrapping_sub(place), 32).map(|d| Patch::field(d, 32, 0));
        let page = |to: i64| {
            let pages = signed((to >> 12) - (place >> 12), 21)? as u32;
            let bits = (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5;
            Ok::<_, String>(Patch::Word { mask: 3 << 29 | 0x7ffff << 5, bits })
        };
        let within_page = |to: i64, scale: u32| Patch::field((to & 0xfff) >> scale, 12, 10);

        use Machine::{AArch64, X86_64};
        let patch = match (self, kind) {
            (X86_64, elf::R_X86_64_64) | (AArch64, elf::R_AARCH64_ABS64) => Patch::Quad(absolute),
            (X86_64, elf::R_X86_64_PC64) | (AArch64, elf::R_AARCH64_PREL64) => {
                Patch::Quad(absolute.wrapping_sub(place))
            }
            (X86_64, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32)
            | (AArch64, elf::R_AARCH64_PREL32) => relative32(near)?,
            (
                X86_64,
                elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX,
            ) => relative32(entry)?,
            (AArch64, elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26) => {
                Patch::field(signed(near.wrapping_sub(place), 28)? >> 2, 26, 0)
            }
            (AArch64, elf::R_AARCH64_ADR_PREL_PG_HI21) => page(near)?,
            (AArch64, elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC) => {
                within_page(near, 0)
            }
            (AArch64, elf::R_AARCH64_LDST16_ABS_LO12_NC) => within_page(near, 1),
            (AArch64, elf::R_AARCH64_LDST32_ABS_LO12_NC) => within_page(near, 2),
            (AArch64, elf::R_AARCH64_LDST64_ABS_LO12_NC) => within_page(near, 3),
            (AArch64, elf::R_AARCH64_LDST128_ABS_LO12_NC) => within_page(near, 4),
            (AArch64, elf::R_AARCH64_ADR_GOT_PAGE) => page(entry)?,
            (AArch64, elf::R_AARCH64_LD64_GOT_LO12_NC) => within_page(entry, 3),
            _ => return Err(format!("relocation type {kind} is not supported")),
        };

        let cut_short = "a relocation is out of bounds";
        match patch {
            Patch::Quad(value) => *field.first_chunk_mut().ok_or(cut_short)? = value.to_le_bytes(),
            Patch::Word { mask, bits } => {
                let word = field.first_chunk_mut().ok_or(cut_short)?;
                *word = (u32::from_le_bytes(*word) & !mask | bits).to_le_bytes();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(kind: u32, instruction: u32, place: u64, address: u64) -> Result<u32, String> {
        let mut field = instruction.to_le_bytes();
        let target = Target { address, stub: 0, imported: false };
        Machine::AArch64.relocate(kind, &mut field, place, target, 0)?;
        Ok(u32::from_le_bytes(field))
    }

    /// The expected words are those that `llvm-mc` assembles for the instruction in each comment.
    #[test]
    fn aarch64_fields_are_encoded() {
        // bl #-8
        assert_eq!(patched(elf::R_AARCH64_CALL26, 0x9400_0000, 0x1008, 0x1000), Ok(0x97ff_fffe));
        // adrp x8, #0x5000
        let adrp = patched(elf::R_AARCH64_ADR_PREL_PG_HI21, 0x9000_0008, 0x1ffc, 0x6010);
        assert_eq!(adrp, Ok(0xb000_0028));
        // ldr q0, [x8, #0x120]
        let load = patched(elf::R_AARCH64_LDST128_ABS_LO12_NC, 0x3dc0_0100, 0, 0x6120);
        assert_eq!(load, Ok(0x3dc0_4900));
        assert!(patched(elf::R_AARCH64_CALL26, 0x9400_0000, 0, 1 << 27).is_err());
    }
}
