//! Timers, as they go to a runner to be set or cleared, and come back when they fire.

use anyhow::Result;
use dofn_model::Window;

use super::{PaneInfo, Reader, WindowCoder, Writer};

/// A timer whose key is bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Timer {
    /// The key that it belongs to.
    pub key: Vec<u8>,
    /// What tells it from others of its family.
    pub tag: Vec<u8>,
    /// It is in each of these.
    pub windows: Vec<Window>,
    /// None to clear it.
    pub firing: Option<Firing>,
}

/// The times of a timer, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Firing {
    /// When it fires.
    pub at: i64,
    /// Where it holds the watermark until then.
    pub hold: i64,
}

impl Timer {
    /// Reads one.
    pub fn read(reader: &mut Reader<'_>, coder: WindowCoder) -> Result<Self> {
        let (key, tag) = (reader.bytes(true)?.into(), reader.bytes(true)?.into());
        let mut timer = Self { key, tag, windows: Vec::new(), firing: None };
        reader.each(|reader| coder.read(reader).map(|window| timer.windows.push(window)))?;
        if !reader.flag()? {
            timer.firing = Some(Firing { at: reader.instant()?, hold: reader.instant()? });
            if let (_, true) = PaneInfo::read(reader)? {
                reader.bytes(true)?;
            }
        }
        Ok(timer)
    }

    /// Writes it.
    pub fn write(&self, coder: WindowCoder, out: &mut Vec<u8>) {
        out.bytes(&self.key);
        out.bytes(&self.tag);
        out.length(self.windows.len());
        self.windows.iter().for_each(|&window| coder.write(window, out));
        out.push(self.firing.is_none().into());
        if let Some(Firing { at, hold }) = self.firing {
            out.instant(at);
            out.instant(hold);
            PaneInfo::default().write(false, out);
        }
    }
}
