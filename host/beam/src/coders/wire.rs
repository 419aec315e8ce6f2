//! The pieces that Beam's encodings are made of.

use anyhow::{Context, Result, ensure};
use prost::encoding::{decode_varint, encode_varint};

const CUT_SHORT: &str = "the data ends in the middle of a value";

/// What is left of some encoded values.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().context(CUT_SHORT)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    pub(crate) fn flag(&mut self) -> Result<bool> {
        let [byte] = self.array()?;
        ensure!(byte <= 1, "{byte} is not a boolean");
        Ok(byte == 1)
    }

    #[inline]
    pub(crate) fn varint(&mut self) -> Result<i64> {
        Ok(decode_varint(&mut self.0).context("an integer is malformed")? as i64)
    }

    /// Milliseconds since 1970, offset so that they sort as bytes.
    #[inline]
    pub(crate) fn instant(&mut self) -> Result<i64> {
        Ok(i64::from_be_bytes(self.array()?) ^ i64::MIN)
    }

    /// Bytes after their length or, if they are not `nested` in something longer, all that is left.
    #[inline]
    pub(crate) fn bytes(&mut self, nested: bool) -> Result<&'a [u8]> {
        let length = if nested { self.varint()? as usize } else { self.0.len() };
        self.0.split_off(..length).context(CUT_SHORT)
    }

    /// Has `item` read each item of a list, which has either a length or blocks.
    #[inline]
    pub(crate) fn each(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let length = i64::from(i32::from_be_bytes(self.array()?));
        loop {
            let count = if length < 0 { self.varint()? } else { length };
            // Only a global window has no bytes, and no list has two of those.
            ensure!((0..=self.0.len() as i64 + 1).contains(&count), "a list has an impossible length");
            (0..count).try_for_each(|_| item(self))?;
            if length >= 0 || count == 0 {
                return Ok(());
            }
        }
    }
}

/// Writes what a [`Reader`] reads.
pub trait Writer {
    /// An integer of 1 to 10 bytes.
    fn varint(&mut self, number: i64);
    /// Milliseconds since 1970.
    fn instant(&mut self, millis: i64);
    /// Bytes after their length.
    fn bytes(&mut self, bytes: &[u8]);
    /// The start of a list.
    fn length(&mut self, items: usize);
}

impl Writer for Vec<u8> {
    #[inline]
    fn varint(&mut self, number: i64) {
        encode_varint(number as u64, self);
    }

    #[inline]
    fn instant(&mut self, millis: i64) {
        self.extend((millis ^ i64::MIN).to_be_bytes());
    }

    #[inline]
    fn bytes(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as i64);
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn length(&mut self, items: usize) {
        self.extend((items as u32).to_be_bytes());
    }
}
