//! Ways to keep long lists small.

/// Appends `item`. A full list grows by a quarter: a workload is mostly such lists, and doubling
/// would leave a third of it unused.
#[inline(always)]
pub(crate) fn push<T>(list: &mut Vec<T>, item: T) {
    make_room(list, 1);
    list.push(item);
}

/// Makes sure of room for `items` more, as [`push`] does for one.
#[inline(always)]
pub(crate) fn make_room<T>(list: &mut Vec<T>, items: usize) {
    if list.capacity() - list.len() < items {
        list.reserve_exact(items.max(list.len() / 4).max(128 / size_of::<T>()));
    }
}

/// Moves a list that has much room to spare into an allocation of its own size, and returns the old
/// one, empty. `shrink_to_fit` would not do: allocators may keep a block that is half used.
pub(crate) fn trim<T>(list: &mut Vec<T>) -> Option<Vec<T>> {
    (list.capacity() - list.len() > list.len() / 16).then(|| {
        let exact = list.split_off(0);
        std::mem::replace(list, exact)
    })
}

/// The distance from `base` to `value` with its sign in the lowest bit, so that near is small.
#[inline(always)]
pub(crate) fn distance(base: u32, value: u32) -> u32 {
    let distance = value.wrapping_sub(base) as i32;
    ((distance << 1) ^ (distance >> 31)) as u32
}

/// The value at that [`distance`] from `base`.
#[inline(always)]
pub(crate) fn at_distance(base: u32, distance: u32) -> u32 {
    base.wrapping_add((distance >> 1) ^ (distance & 1).wrapping_neg())
}
