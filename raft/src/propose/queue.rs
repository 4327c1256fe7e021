//! A bounded queue that serves its keys in turn, so that one busy key cannot starve the others.
//!
//! A key may hold only as much of the queue as is still free. One key thus gets half of it, and
//! however many are busy, there is room for one that is not.

use std::collections::VecDeque;

use foldhash::HashMap;

pub(crate) const MAX_QUEUED_COMMANDS: usize = 32_768;
pub(crate) const MAX_QUEUED_BYTES: usize = 128 << 20;

pub(super) struct Queue<T> {
    lines: HashMap<u64, Line<T>>,
    /// The keys that have a line, next first.
    turns: VecDeque<u64>,
    items: usize,
    bytes: usize,
}

struct Line<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
}

impl<T> Queue<T> {
    pub(super) fn new() -> Self {
        Self { lines: HashMap::default(), turns: VecDeque::new(), items: 0, bytes: 0 }
    }

    /// Returns whether there was room.
    pub(super) fn push(&mut self, key: u64, item: T, bytes: usize) -> bool {
        let (own_items, own_bytes) =
            self.lines.get(&key).map_or((0, 0), |line| (line.items.len(), line.bytes));
        if self.items + own_items >= MAX_QUEUED_COMMANDS
            || self.bytes + own_bytes + bytes > MAX_QUEUED_BYTES
        {
            return false;
        }
        let line = self.lines.entry(key).or_insert_with(|| {
            self.turns.push_back(key);
            Line { items: VecDeque::new(), bytes: 0 }
        });
        line.items.push_back((item, bytes));
        line.bytes += bytes;
        self.items += 1;
        self.bytes += bytes;
        true
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        let key = self.turns.pop_front()?;
        let line = self.lines.get_mut(&key)?;
        let (item, bytes) = line.items.pop_front()?;
        line.bytes -= bytes;
        if line.items.is_empty() {
            self.lines.remove(&key);
        } else {
            self.turns.push_back(key);
        }
        self.items -= 1;
        self.bytes -= bytes;
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_take_turns_and_each_keeps_its_order() {
        let mut queue = Queue::new();
        for (key, item) in [(1, "a1"), (1, "a2"), (1, "a3"), (2, "b1"), (3, "c1"), (2, "b2")] {
            assert!(queue.push(key, item, 1));
        }
        let order = Vec::from_iter(std::iter::from_fn(|| queue.pop()));
        assert_eq!(order, ["a1", "b1", "c1", "a2", "b2", "a3"]);
        assert_eq!((queue.items, queue.bytes, queue.lines.len()), (0, 0, 0));
    }

    #[test]
    fn busy_keys_leave_room_for_a_quiet_one() {
        for bytes in [1, 1 << 20] {
            let mut queue = Queue::new();
            for busy in 0..4 {
                while queue.push(busy, (), bytes) {}
            }
            assert!(queue.push(9, (), bytes));
        }
    }
}
