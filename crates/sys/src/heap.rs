//! Tunes the C library's allocator.

/// Has large blocks go back to the kernel when they are freed. glibc otherwise raises its thresholds
/// to the largest block so far, and each of its arenas then keeps up to 64 MiB that is not in use.
pub fn return_large_blocks() {
    #[cfg(target_env = "gnu")]
    for threshold in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // Above a frame of video, so that one is not mapped afresh for each.
        const LARGE: libc::c_int = 4 << 20;
        // SAFETY: it only sets a number, under the allocator's own lock.
        unsafe { libc::mallopt(threshold, LARGE) };
    }
}
