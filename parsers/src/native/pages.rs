//! Memory that is about to be filled.

/// An empty vector with room for `count` items. Where it can, the kernel maps that room in one call,
/// since a fault per page is otherwise the largest cost of a load.
pub(super) fn mapped<T>(count: usize) -> Vec<T> {
    let items = Vec::<T>::with_capacity(count);
    #[cfg(target_os = "linux")]
    {
        /// A multiple of every page size.
        const ALIGN: usize = 64 << 10;
        let (start, length) = (items.as_ptr().addr(), count * size_of::<T>());
        let skipped = start.next_multiple_of(ALIGN) - start;
        if skipped < length {
            let first = items.as_ptr().cast_mut().wrapping_byte_add(skipped);
            // SAFETY: the range lies in the vector's allocation, and this advice changes no byte of
            // it. If the kernel declines, the pages fault in as usual.
            unsafe { libc::madvise(first.cast(), length - skipped, libc::MADV_POPULATE_WRITE) };
        }
    }
    items
}
