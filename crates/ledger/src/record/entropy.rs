//! Random bytes for salts and ids, fetched for many entries at once. Each process has a pool of its own.

const POOL_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct Entropy(Vec<[u8; 16]>);

impl Entropy {
    pub(crate) fn take(&mut self) -> [u8; 16] {
        if self.0.is_empty() {
            self.0.extend(crate::random::<POOL_BYTES>().as_chunks().0);
        }
        self.0.pop().expect("the pool was just filled")
    }
}
