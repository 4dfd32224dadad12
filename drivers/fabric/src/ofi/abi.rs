//! The parts of libfabric's headers that the driver uses.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

/// The interface version that is asked for, 1.11. Later libraries keep its layouts.
pub const API_VERSION: u32 = 1 << 16 | 11;

pub type Pointer = *mut c_void;
type Open<A, T> = unsafe extern "C" fn(Pointer, *mut A, *mut *mut T, Pointer) -> c_int;
type Post = unsafe extern "C" fn(Pointer, *mut u8, usize, Pointer, u64, usize) -> isize;
type Read = unsafe extern "C" fn(Pointer, *mut u8, usize, Pointer, u64, u64, u64, usize) -> isize;
pub type Describe =
    unsafe extern "C" fn(Pointer, c_int, Pointer, *mut c_char, usize) -> *const c_char;
type Register = unsafe extern "C" fn(
    Pointer,
    *mut u8,
    usize,
    u64,
    u64,
    u64,
    u64,
    *mut *mut fid_mr,
    Pointer,
) -> c_int;

/// Declares constants, and lists them for the test against the headers.
macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub const $name: $type = $value;)*

        #[cfg(test)]
        fn constant_claims() -> Vec<String> {
            vec![$(format!("{} == {}", stringify!($name), $name)),*]
        }
    };
}

/// Declares structs, and lists their layouts likewise. `$size` compares C's size with ours.
macro_rules! structs {
    ($claims:ident, $size:literal, $($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(#[repr(C)] #[derive(Clone, Copy)] pub struct $name { $(pub $field: $type),* })*

        #[cfg(test)]
        fn $claims() -> Vec<String> {
            let mut claims = Vec::new();
            $(
                let name = concat!("struct ", stringify!($name));
                claims.push(format!("sizeof({name}) {} {}", $size, size_of::<$name>()));
                $(
                    let field = stringify!($field).trim_start_matches("r#");
                    let (offset, size) = (std::mem::offset_of!($name, $field), size_of::<$type>());
                    claims.push(format!("offsetof({name}, {field}) == {offset}"));
                    claims.push(format!("sizeof((({name} *)0)->{field}) == {size}"));
                )*
            )*
            claims
        }
    };
}

constants! {
    FI_MSG: u64 = 1 << 1;
    FI_RMA: u64 = 1 << 2;
    FI_READ: u64 = 1 << 8;
    FI_RECV: u64 = 1 << 10;
    FI_SEND: u64 = 1 << 11;
    FI_REMOTE_READ: u64 = 1 << 12;
    FI_CONTEXT2: u64 = 1 << 52;
    FI_NUMERICHOST: u64 = 1 << 55;
    FI_RX_CQ_DATA: u64 = 1 << 56;
    FI_SOURCE: u64 = 1 << 57;
    FI_CONTEXT: u64 = 1 << 59;
    FI_ORDER_SAS: u64 = 1 << 8;
    FI_MR_LOCAL: c_int = 1 << 2;
    FI_MR_VIRT_ADDR: c_int = 1 << 4;
    FI_MR_ALLOCATED: c_int = 1 << 5;
    FI_MR_PROV_KEY: c_int = 1 << 6;
    FI_MR_ENDPOINT: c_int = 1 << 9;
    FI_EP_MSG: c_int = 1;
    FI_EP_RDM: c_int = 3;
    FI_AV_TABLE: c_int = 2;
    FI_WAIT_NONE: c_int = 0;
    FI_THREAD_DOMAIN: c_int = 3;
    FI_RM_ENABLED: c_int = 2;
    FI_WAIT_FD: c_int = 3;
    FI_CQ_FORMAT_MSG: c_int = 2;
    FI_GETWAIT: c_int = 5;
    FI_ENABLE: c_int = 6;
    FI_BACKLOG: c_int = 7;
    FI_FORMAT_UNSPEC: u32 = 0;
    FI_SOCKADDR: u32 = 1;
    FI_SOCKADDR_IN: u32 = 2;
    FI_SOCKADDR_IN6: u32 = 3;
    FI_ADDR_STR: u32 = 9;
    FI_CONNREQ: u32 = 1;
    FI_CONNECTED: u32 = 2;
    FI_SHUTDOWN: u32 = 3;
    FI_CLASS_MEM_MONITOR: usize = 23;
    FI_EAGAIN: isize = libc::EAGAIN as isize;
    FI_EAVAIL: isize = 259;
    FI_ENOKEY: c_int = 266;
}

// libfabric allocates these, so only their first fields are declared.
structs! { prefix_claims, ">=",
    fi_info {
        next: *mut fi_info, caps: u64, mode: u64, addr_format: u32, src_addrlen: usize,
        dest_addrlen: usize, src_addr: Pointer, dest_addr: Pointer, handle: Pointer,
        tx_attr: *mut fi_tx_attr, rx_attr: *mut fi_rx_attr, ep_attr: *mut fi_ep_attr,
        domain_attr: *mut fi_domain_attr, fabric_attr: *mut fi_fabric_attr,
    }
    fi_tx_attr {
        caps: u64, mode: u64, op_flags: u64, msg_order: u64, comp_order: u64, inject_size: usize,
        size: usize,
    }
    fi_rx_attr {
        caps: u64, mode: u64, op_flags: u64, msg_order: u64, comp_order: u64,
        total_buffered_recv: usize, size: usize,
    }
    fi_ep_attr { r#type: c_int, protocol: u32, protocol_version: u32, max_msg_size: usize }
    fi_domain_attr {
        domain: Pointer, name: *mut c_char, threading: c_int, control_progress: c_int,
        data_progress: c_int, resource_mgmt: c_int, av_type: c_int, mr_mode: c_int,
        mr_key_size: usize,
    }
    fi_fabric_attr { fabric: Pointer, name: *mut c_char, prov_name: *mut c_char }
    fid { fclass: usize, context: Pointer, ops: *const fi_ops }
    fi_ops {
        size: usize, close: unsafe extern "C" fn(Pointer) -> c_int,
        bind: unsafe extern "C" fn(Pointer, Pointer, u64) -> c_int,
        control: unsafe extern "C" fn(Pointer, c_int, Pointer) -> c_int,
    }
    fid_fabric { fid: fid, ops: *const fi_ops_fabric }
    fi_ops_fabric {
        size: usize, domain: Open<fi_info, fid_domain>, passive_ep: Open<fi_info, fid_pep>,
        eq_open: Open<fi_eq_attr, fid_eq>, wait_open: Pointer,
        trywait: unsafe extern "C" fn(Pointer, *mut Pointer, c_int) -> c_int,
    }
    fid_domain { fid: fid, ops: *const fi_ops_domain, mr: *const fi_ops_mr }
    fi_ops_domain {
        size: usize, av_open: Open<fi_av_attr, fid_av>, cq_open: Open<fi_cq_attr, fid_cq>,
        endpoint: Open<fi_info, fid_ep>,
    }
    fid_av { fid: fid, ops: *const fi_ops_av }
    fi_ops_av {
        size: usize,
        insert: unsafe extern "C" fn(Pointer, *const u8, usize, *mut u64, u64, Pointer) -> c_int,
    }
    fi_ops_mr { size: usize, reg: Register }
    fid_mr { fid: fid, mem_desc: Pointer, key: u64 }
    fid_pep { fid: fid, ops: Pointer, cm: *const fi_ops_cm }
    fid_ep {
        fid: fid, ops: Pointer, cm: *const fi_ops_cm, msg: *const fi_ops_msg,
        rma: *const fi_ops_rma,
    }
    fi_ops_cm {
        size: usize, setname: Pointer,
        getname: unsafe extern "C" fn(Pointer, Pointer, *mut usize) -> c_int, getpeer: Pointer,
        connect: unsafe extern "C" fn(Pointer, Pointer, *const u8, usize) -> c_int,
        listen: unsafe extern "C" fn(Pointer) -> c_int,
        accept: unsafe extern "C" fn(Pointer, *const u8, usize) -> c_int,
        reject: unsafe extern "C" fn(Pointer, Pointer, *const u8, usize) -> c_int,
        shutdown: unsafe extern "C" fn(Pointer, u64) -> c_int,
    }
    fi_ops_msg {
        size: usize, recv: Post, recvv: Pointer, recvmsg: Pointer, send: Post, sendv: Pointer,
        sendmsg: Pointer, inject: unsafe extern "C" fn(Pointer, *const u8, usize, u64) -> isize,
    }
    fi_ops_rma { size: usize, read: Read }
    fid_eq { fid: fid, ops: *const fi_ops_eq }
    fi_ops_eq {
        size: usize, read: unsafe extern "C" fn(Pointer, *mut u32, Pointer, usize, u64) -> isize,
        readerr: unsafe extern "C" fn(Pointer, *mut fi_eq_err_entry, u64) -> isize,
        write: Pointer, sread: Pointer, strerror: Describe,
    }
    fid_cq { fid: fid, ops: *const fi_ops_cq }
    fi_ops_cq {
        size: usize, read: unsafe extern "C" fn(Pointer, *mut fi_cq_msg_entry, usize) -> isize,
        readfrom: Pointer,
        readerr: unsafe extern "C" fn(Pointer, *mut fi_cq_err_entry, u64) -> isize,
        sread: Pointer, sreadfrom: Pointer, signal: Pointer, strerror: Describe,
    }
}

// The driver allocates these.
structs! { whole_claims, "==",
    fi_eq_attr {
        size: usize, flags: u64, wait_obj: c_int, signaling_vector: c_int, wait_set: Pointer,
    }
    fi_av_attr {
        r#type: c_int, rx_ctx_bits: c_int, count: usize, ep_per_node: usize, name: Pointer,
        map_addr: Pointer, flags: u64,
    }
    fi_context2 { internal: [Pointer; 8] }
    fi_ops_mem_monitor {
        size: usize, start: extern "C" fn(Pointer) -> c_int, stop: Pointer, subscribe: Pointer,
        unsubscribe: Pointer, valid: Pointer,
    }
    fid_mem_monitor { fid: fid, export_ops: *mut fi_ops_mem_monitor, import_ops: Pointer }
    fi_eq_cm_entry { fid: Pointer, info: *mut fi_info }
    fi_eq_err_entry {
        fid: Pointer, context: Pointer, data: u64, err: c_int, prov_errno: c_int, err_data: Pointer,
        err_data_size: usize,
    }
    fi_cq_attr {
        size: usize, flags: u64, format: c_int, wait_obj: c_int, signaling_vector: c_int,
        wait_cond: c_int, wait_set: Pointer,
    }
    fi_cq_msg_entry { op_context: usize, flags: u64, len: usize }
    fi_cq_err_entry {
        op_context: usize, flags: u64, len: usize, buf: Pointer, data: u64, tag: u64, olen: usize,
        err: c_int, prov_errno: c_int, err_data: Pointer, err_data_size: usize,
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use super::*;

    #[test]
    #[ignore = "needs libfabric's headers"]
    fn layouts_match_libfabric_headers() {
        let headers =
            ["fabric", "fi_cm", "fi_domain", "fi_endpoint", "fi_errno", "fi_ext", "fi_rma"];
        let mut source = headers.map(|name| format!("#include <rdma/{name}.h>\n")).concat();
        for claim in [constant_claims(), prefix_claims(), whole_claims()].concat() {
            source += &format!("_Static_assert({claim}, \"{claim}\");\n");
        }
        let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        fs::write(&file, source).unwrap();
        let output = Command::new("cc").arg("-fsyntax-only").arg(file.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
