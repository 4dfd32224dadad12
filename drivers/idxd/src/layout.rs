//! Descriptors and completion records, as `linux/idxd.h` lays them out.

use bytemuck::{Pod, Zeroable};
use wd_core::{Error, ErrorKind};

/// DSA's and IAA's descriptors differ only in what they use.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Fields {
    /// The CPU or the kernel supplies it.
    pub pasid: u32,
    /// The flags, and in the top byte the opcode.
    pub control: u32,
    pub record: u64,
    /// For a fill, the pattern.
    pub src: u64,
    pub dst: u64,
    /// For a batch, how many descriptors it has.
    pub len: u32,
    pub interrupt_handle: u16,
    pub iaa_flags: u16,
    /// DSA's CRC seed, or the address of IAA's AECS.
    pub operand: u64,
    pub room: u32,
    pub aecs_len: u32,
    pub reserved: u64,
}

impl Fields {
    pub(crate) const EMPTY: Self = bytemuck::zeroed();
}

pub(crate) const fn control(opcode: u8, flags: u32) -> u32 {
    (opcode as u32) << 24 | flags | flag::RECORD_IS_VALID | flag::WRITE_RECORD
}

/// DSA writes the first half.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Record {
    pub status: u8,
    /// DSA's result, or IAA's error code.
    pub code: u8,
    pub fault_information: u16,
    pub bytes_done: u32,
    pub fault_address: u64,
    pub dsa_crc: u32,
    pub reserved: u32,
    pub output_len: u32,
    pub output_bits_and_xor: u32,
    pub iaa_crc: u32,
    pub unused: [u32; 7],
}

impl Record {
    /// Without the bit that tells a write's page fault from a read's.
    pub(crate) fn status(&self) -> u8 {
        self.status & status::MASK
    }

    /// For a status that the descriptor should not have got.
    #[cold]
    pub(crate) fn unexpected(&self) -> Error {
        let meaning = match self.status() {
            0x10 => "it does not know the operation",
            0x11 | 0x30 => "it refuses the flags",
            0x12 => "a reserved field is set",
            0x13 | 0x14 => "it refuses a length",
            0x20..=0x22 | 0x24 => "a hardware error; read dmesg",
            _ => "see linux/idxd.h",
        };
        let (status, code) = (self.status, self.code);
        let message =
            format!("the device answered with status {status:#x}, code {code}: {meaning}");
        Error::with_message(ErrorKind::Unavailable, message)
    }
}

pub(crate) mod opcode {
    pub const BATCH: u8 = 0x01;
    pub const MOVE: u8 = 0x03;
    pub const FILL: u8 = 0x04;
    pub const CRC: u8 = 0x10;
    pub const COPY_WITH_CRC: u8 = 0x11;
    pub const DECOMPRESS: u8 = 0x42;
    pub const COMPRESS: u8 = 0x43;
}

pub(crate) mod flag {
    pub const BLOCK_ON_FAULT: u32 = 0x2;
    pub const RECORD_IS_VALID: u32 = 0x4;
    pub const WRITE_RECORD: u32 = 0x8;
    pub const WRITE_TO_CACHE: u32 = 0x100;
    pub const READ_AECS: u32 = 0x1_0000;
}

pub(crate) mod status {
    pub const MASK: u8 = 0x7f;
    pub const SUCCESS: u8 = 0x01;
    pub const PAGE_FAULT: u8 = 0x03;
    pub const UNRESOLVED_PAGE_FAULT: u8 = 0x04;
    pub const MEMBER_FAILED: u8 = 0x05;
    pub const LIST_PAGE_FAULT: u8 = 0x06;
    pub const ANALYTICS_ERROR: u8 = 0x0a;
    pub const OUTPUT_OVERFLOW: u8 = 0x0b;
}

#[cfg(test)]
mod tests {
    use std::{fmt::Write, fs, mem::offset_of, process::Command};

    use super::*;

    #[test]
    #[ignore = "needs linux/idxd.h of Linux 6.1 or later"]
    fn every_offset_and_constant_is_the_kernel_s() {
        let mut facts = Vec::new();
        macro_rules! offsets {
            ($ours:ident in $theirs:ident: $($field:ident = $name:ident),+) => {$(
                let (theirs, name) = (stringify!($theirs), stringify!($name));
                facts.push((format!("offsetof(struct {theirs}, {name})"), offset_of!($ours, $field)));
            )+};
        }
        offsets!(Fields in dsa_hw_desc: record = completion_addr, src = src_addr, src = pattern,
            src = desc_list_addr, dst = dst_addr, len = xfer_size, len = desc_count,
            interrupt_handle = int_handle, operand = crc_seed);
        offsets!(Fields in iax_hw_desc: record = completion_addr, src = src1_addr, dst = dst_addr,
            len = src1_size, iaa_flags = compr_flags, iaa_flags = decompr_flags, operand = src2_addr,
            room = max_dst_size, aecs_len = src2_size, reserved = filter_flags);
        offsets!(Record in dsa_completion_record: status = status, code = result,
            bytes_done = bytes_completed, fault_address = fault_addr, dsa_crc = crc_val);
        offsets!(Record in iax_completion_record: status = status, code = error_code,
            fault_address = fault_addr, output_len = output_size, iaa_crc = crc);
        let control_word = |kind| {
            let word = offset_of!(Fields, control) / 4;
            let descriptor = "{.d = {.opcode = 0x43, .flags = 0x10c}}";
            format!(
                "((union {{ struct {kind}_hw_desc d; uint32_t w[16]; }}){descriptor}).w[{word}]"
            )
        };
        let others = [
            ("sizeof(struct dsa_hw_desc)", size_of::<Fields>()),
            ("sizeof(struct iax_hw_desc)", size_of::<Fields>()),
            ("sizeof(struct iax_completion_record)", size_of::<Record>()),
            (&control_word("dsa"), control(0x43, 0x100) as usize),
            (&control_word("iax"), control(0x43, 0x100) as usize),
            ("DSA_OPCODE_BATCH", opcode::BATCH.into()),
            ("DSA_OPCODE_MEMMOVE", opcode::MOVE.into()),
            ("DSA_OPCODE_MEMFILL", opcode::FILL.into()),
            ("DSA_OPCODE_CRCGEN", opcode::CRC.into()),
            ("DSA_OPCODE_COPY_CRC", opcode::COPY_WITH_CRC.into()),
            ("IAX_OPCODE_DECOMPRESS", opcode::DECOMPRESS.into()),
            ("IAX_OPCODE_COMPRESS", opcode::COMPRESS.into()),
            ("IDXD_OP_FLAG_BOF", flag::BLOCK_ON_FAULT as usize),
            ("IDXD_OP_FLAG_CRAV", flag::RECORD_IS_VALID as usize),
            ("IDXD_OP_FLAG_RCR", flag::WRITE_RECORD as usize),
            ("IDXD_OP_FLAG_CC", flag::WRITE_TO_CACHE as usize),
            ("IDXD_OP_FLAG_RD_SRC2_AECS", flag::READ_AECS as usize),
            ("DSA_COMP_STATUS_MASK", status::MASK.into()),
            ("DSA_COMP_SUCCESS", status::SUCCESS.into()),
            ("DSA_COMP_PAGE_FAULT_NOBOF", status::PAGE_FAULT.into()),
            ("DSA_COMP_PAGE_FAULT_IR", status::UNRESOLVED_PAGE_FAULT.into()),
            ("DSA_COMP_BATCH_FAIL", status::MEMBER_FAILED.into()),
            ("DSA_COMP_BATCH_PAGE_FAULT", status::LIST_PAGE_FAULT.into()),
            ("IAX_COMP_ANALYTICS_ERROR", status::ANALYTICS_ERROR.into()),
            ("IAX_COMP_OUTBUF_OVERFLOW", status::OUTPUT_OVERFLOW.into()),
        ];
        facts.extend(others.map(|(expression, value)| (expression.to_owned(), value)));

        let mut source = String::from("#include <stddef.h>\n#include <stdio.h>\n");
        source += "#include <linux/idxd.h>\nint main(void) {\n";
        for (expression, _) in &facts {
            writeln!(source, "printf(\"%zu\\n\", (size_t)({expression}));").unwrap();
        }
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("facts.c"), source + "}\n").unwrap();
        assert!(Command::new("cc").arg("facts.c").current_dir(&dir).status().unwrap().success());
        let printed = Command::new(dir.path().join("a.out")).output().unwrap().stdout;
        let printed = String::from_utf8(printed).unwrap();
        assert_eq!(printed.lines().count(), facts.len());
        for ((expression, ours), theirs) in facts.iter().zip(printed.lines()) {
            assert_eq!(ours.to_string(), theirs, "{expression}");
        }
    }
}
