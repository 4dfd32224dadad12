//! `BufferPool` and `Buffer::on_node`.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    iter, mem, thread,
};

use wd_core::{Buffer, BufferPool, ErrorKind};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: our caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: our caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn pool(buffer_size: usize, count: usize) -> BufferPool {
    BufferPool::builder(buffer_size, count).build().unwrap()
}

/// Takes every buffer, and checks that each is usable and apart from the others.
fn check_buffers(pool: &BufferPool, count: usize) {
    let mut buffers: Vec<_> = iter::from_fn(|| pool.take()).collect();
    assert_eq!((buffers.len(), pool.available()), (count, 0));
    for (mark, buffer) in buffers.iter_mut().enumerate() {
        assert_eq!((buffer.len(), buffer.capacity()), (0, pool.buffer_size()));
        assert_eq!(buffer.as_ptr().addr() % 128, 0);
        buffer.room_mut().fill(mark as u8);
        buffer.set_len(pool.buffer_size());
    }
    for (mark, buffer) in buffers.iter().enumerate() {
        assert!(**buffer == vec![mark as u8; pool.buffer_size()]);
    }
}

#[test]
fn buffers_are_empty_aligned_and_apart_each_time() {
    for (size, count) in [(1, 3), (120, 3), (121, 3), (1000, 9), (4096, 4), ((1 << 20) + 1, 3)] {
        let pool = pool(size, count);
        check_buffers(&pool, count);
        check_buffers(&pool, count);
    }
}

#[test]
fn a_buffer_is_three_words() {
    assert_eq!(size_of::<Buffer>(), 3 * size_of::<usize>());
}

#[test]
fn taking_and_returning_allocate_nothing() {
    let pool = pool(64, 2);
    let before = ALLOCATIONS.get();
    for _ in 0..10 {
        drop((pool.take().unwrap(), pool.take().unwrap()));
    }
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn threads_never_share_a_buffer() {
    let pool = pool(64, 3);
    thread::scope(|scope| {
        for mark in 0..4 {
            let pool = pool.clone();
            scope.spawn(move || {
                for mut buffer in (0..200).filter_map(|_| pool.take()) {
                    buffer.room_mut().fill(mark);
                    thread::yield_now();
                    assert_eq!(buffer.room_mut(), [mark; 64]);
                }
            });
        }
    });
    check_buffers(&pool, 3);
}

#[test]
fn a_buffer_outlives_its_pool_on_another_thread() {
    let mut buffer = pool(100, 2).take().unwrap();
    let last_use = move || {
        buffer.room_mut()[..2].copy_from_slice(b"wd");
        buffer.set_len(2);
        buffer.into_vec()
    };
    assert_eq!(thread::spawn(last_use).join().unwrap(), b"wd");
}

#[test]
fn into_vec_returns_the_buffer_to_its_pool() {
    let pool = pool(8, 1);
    assert_eq!(pool.take().unwrap().into_vec(), b"");
    assert_eq!(pool.available(), 1);
}

#[test]
fn a_leaked_buffer_stays_mapped() {
    let mut buffer = Buffer::on_node(4096, Some(0)).unwrap();
    buffer.room_mut()[0] = 7;
    let start = buffer.as_ptr();
    mem::forget(buffer);
    // SAFETY: the leak keeps the memory, which is what we test.
    assert_eq!(unsafe { start.read_volatile() }, 7);
}

#[test]
fn single_buffers_have_the_capacity_asked_for() {
    for (capacity, node) in [(0, None), (1, Some(0)), (5000, None), (3 << 20, Some(1023))] {
        let mut buffer = Buffer::on_node(capacity, node).unwrap();
        assert!(buffer.is_empty() && *buffer.room_mut() == vec![0; capacity]);
    }
}

#[test]
fn a_pool_claims_only_what_it_got() {
    let small = pool(4096, 4);
    assert!(!small.is_bound() && !small.has_huge_pages());
    let on_absent_node = BufferPool::builder(4096, 4).node(1023).build().unwrap();
    assert!(!on_absent_node.is_bound());
    check_buffers(&on_absent_node, 4);
}

#[test]
fn impossible_pools_are_errors() {
    for (builder, kind, why) in [
        (BufferPool::builder(0, 1), ErrorKind::InvalidSetting, "holds nothing"),
        (BufferPool::builder(1, 0), ErrorKind::InvalidSetting, "holds nothing"),
        (BufferPool::builder(usize::MAX, 1), ErrorKind::InvalidSetting, "address space"),
        (BufferPool::builder(1, usize::MAX), ErrorKind::InvalidSetting, "address space"),
        (BufferPool::builder(1, 1).node(1024), ErrorKind::InvalidSetting, "node 1024"),
        (BufferPool::builder(1 << 40, 1 << 22), ErrorKind::Limit, "cannot map"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.kind() == kind && error.cause().contains(why), "{error:?}");
    }
}

/// Makes a system call fail for the calling thread, as a container's profile does.
fn forbid(call: libc::c_long, errno: i32) {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the program outlives the call, and only restricts this thread.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize), 0);
        let mode = libc::SECCOMP_MODE_FILTER as usize;
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program), 0);
    }
}

#[test]
fn pools_work_where_seccomp_forbids_mbind() {
    for errno in [libc::EPERM, libc::ENOSYS, libc::EINVAL] {
        let confined = move || {
            forbid(libc::SYS_mbind, errno);
            for size in [4096, 1 << 20] {
                let pool = BufferPool::builder(size, 2).node(0).build().unwrap();
                assert!(!pool.is_bound());
                check_buffers(&pool, 2);
            }
        };
        thread::spawn(confined).join().unwrap();
    }
}

#[test]
fn pages_are_present_even_where_seccomp_forbids_madvise() {
    let all_present = || {
        // SAFETY: the call only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let mut buffer = Buffer::on_node(16 * page, None).unwrap();
        let (start, mut present) = (buffer.room_mut().as_mut_ptr(), [0; 16]);
        let start = start.map_addr(|address| address / page * page);
        // SAFETY: there is a byte for each page.
        assert_eq!(unsafe { libc::mincore(start.cast(), 16 * page, present.as_mut_ptr()) }, 0);
        assert_eq!(present.map(|flags| flags & 1), [1; 16]);
    };
    all_present();
    let confined = move || {
        forbid(libc::SYS_madvise, libc::EINVAL);
        all_present();
    };
    thread::spawn(confined).join().unwrap();
}
