//! gzip, zstd and xz, with a limit on how far the input may expand.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Arc, Mutex};

/// Real traces shrink 5 to 100 times.
const RATIO: u64 = 500;
/// What any input may expand to, however small.
const FLOOR: u64 = 64 << 20;

/// The bytes of a file that is plain, or packed with gzip, zstd or xz.
pub fn unpacked(file: std::fs::File) -> io::Result<Box<dyn Read>> {
    Allowance::default().unpack(file, true)
}

/// How many more bytes the files of one input may expand to.
#[derive(Clone)]
pub(super) struct Allowance(Arc<Mutex<u64>>);

impl Default for Allowance {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(FLOOR)))
    }
}

impl Allowance {
    /// Adds what `bytes` of compressed data may expand to.
    pub(super) fn earn(&self, bytes: u64) {
        let mut left = self.0.lock().unwrap();
        *left = left.saturating_add(bytes.saturating_mul(RATIO));
    }

    /// Decompresses `raw` if need be. Only bytes from disk earn an allowance, so that nested
    /// compression gains nothing.
    pub(super) fn unpack(
        &self,
        raw: impl Read + 'static,
        on_disk: bool,
    ) -> io::Result<Box<dyn Read>> {
        let mut raw = BufReader::with_capacity(16 << 10, raw);
        let magic: Vec<u8> = raw.fill_buf()?.iter().copied().take(6).collect();
        let earning = |raw| Earning { raw, allowance: self.clone(), on_disk };
        Ok(match magic[..] {
            [0x1f, 0x8b, ..] => {
                Box::new(self.spending(flate2::bufread::MultiGzDecoder::new(earning(raw))))
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let mut decoder = zstd::Decoder::with_buffer(earning(raw))?;
                // What `zstd --long=31` writes, which is the most.
                decoder.window_log_max(31)?;
                Box::new(self.spending(decoder))
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0] => {
                Box::new(self.spending(lzma_rust2::XzReader::new(earning(raw), true)))
            }
            _ => Box::new(raw),
        })
    }

    /// Charges what `decoder` yields to the allowance.
    pub(super) fn spending<R: Read>(&self, decoder: R) -> impl Read + use<R> {
        Spending { decoder, allowance: self.clone() }
    }
}

struct Earning<R> {
    raw: R,
    allowance: Allowance,
    on_disk: bool,
}

impl<R: BufRead> Read for Earning<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl<R: BufRead> BufRead for Earning<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.raw.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        if self.on_disk {
            self.allowance.earn(count as u64);
        }
        self.raw.consume(count);
    }
}

struct Spending<R> {
    decoder: R,
    allowance: Allowance,
}

impl<R: Read> Read for Spending<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer).map_err(|error| {
            io::Error::other(format!("the compressed data is cut off or damaged ({error})"))
        })?;
        let mut left = self.allowance.0.lock().unwrap();
        *left = left.checked_sub(count as u64).ok_or_else(|| {
            io::Error::other(format!(
                "it passes the limit of {RATIO}-fold expansion; if it is a real trace, unpack it first"
            ))
        })?;
        Ok(count)
    }
}
