//! Measures glibc's allocator, and keeps it from holding on to free memory. Other C libraries need
//! no help.

/// Bounds the number of arenas, and the free memory at their ends. glibc otherwise makes eight
/// arenas for each processor, and lets each keep twice the largest block so far, up to 64 MiB.
pub fn bound_arenas() {
    #[cfg(target_env = "gnu")]
    glibc::bound_arenas();
}

/// Gives the kernel the free pages that `free` keeps: those between blocks in use, and those at the
/// end of each arena.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    glibc::trim();
}

/// Returns the bytes in blocks that are allocated now, or `None` with another C library.
///
/// Unlike the process's resident memory, this does not vary with how the blocks lie in their pages.
pub fn bytes_in_use() -> Option<usize> {
    #[cfg(target_env = "gnu")]
    return Some(glibc::bytes_in_use());
    #[cfg(not(target_env = "gnu"))]
    None
}

#[cfg(target_env = "gnu")]
mod glibc {
    use std::hint::black_box;
    use std::sync::LazyLock;
    use std::thread;

    use libc::c_int;

    /// A large block is bigger than a video frame or a connection's buffers, so that their pages
    /// are reused instead of being mapped again each time.
    const LARGE_BYTES: c_int = 4 << 20;

    /// glibc considers shortening an arena only when at least 64 KiB of it become free at once.
    const SHORTENING_BYTES: usize = 128 << 10;

    /// Each of the runtime's workers has an arena, and so has the main thread, which does little.
    static ARENA_COUNT: LazyLock<c_int> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from) as c_int + 1);

    pub fn bound_arenas() {
        set(libc::M_MMAP_THRESHOLD, LARGE_BYTES);
        set(libc::M_TRIM_THRESHOLD, LARGE_BYTES);
        // A block in a fast bin is merged later, and the end that this makes is not cut back.
        set(libc::M_MXFAST, 0);
        set(libc::M_ARENA_MAX, *ARENA_COUNT);
    }

    pub fn trim() {
        // `malloc_trim` shortens only the main thread's arena. Each new thread is given the next
        // arena in turn, so these threads shorten the others.
        set(libc::M_TRIM_THRESHOLD, 0);
        for _ in 0..*ARENA_COUNT {
            let free_a_block = || drop(black_box(Vec::<u8>::with_capacity(SHORTENING_BYTES)));
            if let Ok(thread) = thread::Builder::new().spawn(free_a_block) {
                let _ = thread.join();
            }
        }
        set(libc::M_TRIM_THRESHOLD, LARGE_BYTES);
        // SAFETY: it touches only free blocks, under the allocator's own locks.
        unsafe { libc::malloc_trim(0) };
    }

    pub fn bytes_in_use() -> usize {
        // These counters wrap at 4 GiB, but `mallinfo2` would need glibc 2.33.
        // SAFETY: it only reads them, under the allocator's own locks.
        let counters = unsafe { libc::mallinfo() };
        let in_arenas = counters.uordblks.cast_unsigned() as usize;
        let in_mappings = counters.hblkhd.cast_unsigned() as usize;
        in_arenas + in_mappings
    }

    fn set(setting: c_int, value: c_int) {
        // SAFETY: it only sets a number, under the allocator's own lock.
        unsafe { libc::mallopt(setting, value) };
    }
}
