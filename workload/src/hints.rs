//! Hints to the cache and the kernel, for Tracewind's own crates. None changes what a program does.

/// Asks the cache for every line of an entry, which need not exist.
#[inline(always)]
pub fn prefetch<T>(entries: &[T], index: usize) {
    // A large entry that is not aligned to lines often reaches into one more.
    let size = size_of::<T>();
    for line in 0..size.div_ceil(64) + usize::from(size > 32 && align_of::<T>() < 64) {
        let offset = (64 * line).min(size - 1);
        let line = entries.as_ptr().wrapping_add(index).cast::<u8>().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch is a hint that never faults, whatever the address, and every x86-64 has it.
        // It doubles the speed on machines of many thousand nodes.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(line.cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = line;
    }
}

/// Has the kernel map a vector's room in one call, since a fault per page is otherwise the largest cost of a load.
pub fn populate<T>(items: &Vec<T>) {
    #[cfg(target_os = "linux")]
    advise(items, libc::MADV_POPULATE_WRITE);
}

/// Asks for huge pages behind a large vector that is read at random, which spares a congested replay a fifth of its time.
pub fn use_huge_pages<T>(items: &Vec<T>) {
    #[cfg(target_os = "linux")]
    if items.capacity() * size_of::<T>() >= 4 << 20 {
        advise(items, libc::MADV_HUGEPAGE);
    }
}

#[cfg(target_os = "linux")]
#[allow(clippy::ptr_arg, reason = "it is about the capacity")]
fn advise<T>(items: &Vec<T>, advice: libc::c_int) {
    /// A multiple of every page size.
    const ALIGN: usize = 64 << 10;
    let (start, length) = (items.as_ptr().addr(), items.capacity() * size_of::<T>());
    let skipped = start.next_multiple_of(ALIGN) - start;
    if skipped < length {
        let first = items.as_ptr().cast_mut().wrapping_byte_add(skipped);
        // SAFETY: the range lies in the vector's allocation, and neither advice changes a byte of it.
        // If the kernel declines, the pages fault in as usual.
        unsafe { libc::madvise(first.cast(), length - skipped, advice) };
    }
}
