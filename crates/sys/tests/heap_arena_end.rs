//! Alone in its process, because it measures the whole process's memory.

#![cfg(target_env = "gnu")]

mod support;

use std::sync::Barrier;
use std::thread;

use glovebox_sys::heap;
use support::{blocks, resident_mib};

#[test]
fn free_memory_at_the_end_of_an_arena_is_kept_for_reuse_until_the_next_trim() {
    heap::bound_arenas();
    heap::trim();
    let workers = thread::available_parallelism().unwrap().get();
    let before = resident_mib().unwrap().unwrap();
    let growth = || resident_mib().unwrap().unwrap().saturating_sub(before);
    let blocks_freed = Barrier::new(workers + 1);
    let memory_measured = Barrier::new(workers + 1);
    let (untrimmed, trimmed) = thread::scope(|scope| {
        for _ in 0..workers {
            // Like a runtime's workers, these threads stay attached to their arenas.
            scope.spawn(|| {
                drop(blocks(3, 1 << 20));
                blocks_freed.wait();
                memory_measured.wait();
            });
        }
        blocks_freed.wait();
        let untrimmed = growth();
        heap::trim();
        let trimmed = growth();
        memory_measured.wait();
        (untrimmed, trimmed)
    });
    assert!(untrimmed >= 2, "only {untrimmed} MiB were kept for reuse");
    // Each worker's stack, and the padding of its arena, stay resident.
    assert!(trimmed <= 1 + workers / 4, "{trimmed} MiB were kept");
}
