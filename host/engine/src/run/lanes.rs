//! The queues out of a stage, which keep its units in order however its workers race.
//!
//! With each unit, a worker reserves the next place in each lane, and the far end empties those places in turn. The
//! last piece in a place says how far the stage has come, so watermarks and barriers never overtake data.

use std::time::Instant;

use dofn_model::Bundle;
use dofn_model::time::{END_OF_TIME, START_OF_TIME};
use dofn_telemetry::Span;
use futures::StreamExt;
use futures::stream::{self, BoxStream, SelectAll};
use tokio::sync::mpsc;

use super::Halt;
use super::frontier::{Frontier, Progress};
use super::sink::Encoded;
use crate::monitor::Probe;
use crate::transforms::Parts;

/// The pieces that a unit can send before its turn has come.
const PLACE_CAPACITY: usize = 2;

/// What crosses from a stage to a sink or to another stage.
#[expect(clippy::large_enum_variant, reason = "a lane boxes it whole")]
pub(crate) enum Payload {
    Encoded(Encoded),
    /// With their spans that end on arrival.
    Elements(Bundle, Vec<Span>),
    Parts(Parts),
}

/// What follows a unit's data.
#[derive(Clone, Copy)]
pub(super) struct UnitEnd {
    pub progress: Progress,
    /// Whether a checkpoint is taken here.
    pub barrier: bool,
}

impl UnitEnd {
    /// Whether nothing may be kept back past it.
    pub(super) fn flushes(&self) -> bool {
        self.barrier || self.progress.watermark == END_OF_TIME
    }
}

struct Piece {
    payload: Option<Box<Payload>>,
    end: Option<UnitEnd>,
    sent: Instant,
}

/// Where one unit's pieces go.
pub(super) struct Place {
    pieces: mpsc::Sender<Piece>,
    /// Held back, so that the last can travel with the unit's end.
    unsent: Option<Box<Payload>>,
}

impl Place {
    pub(super) async fn send(&mut self, payload: Payload) -> Result<(), Halt> {
        let Some(earlier) = self.unsent.replace(Box::new(payload)) else { return Ok(()) };
        self.pieces
            .send(Piece { payload: Some(earlier), end: None, sent: Instant::now() })
            .await
            .map_err(|_| Halt::Abandoned)
    }

    /// Without an end, the lane ends here, so that what comes out of it never has a gap.
    pub(super) async fn close(self, end: Option<UnitEnd>) -> Result<(), Halt> {
        self.pieces.send(Piece { payload: self.unsent, end, sent: Instant::now() }).await.map_err(|_| Halt::Abandoned)
    }
}

/// One inlet's line at a sink or at another inlet.
pub(super) struct Lane(mpsc::Sender<mpsc::Receiver<Piece>>);

impl Lane {
    pub(super) async fn reserve(&self) -> Result<Place, Halt> {
        let (pieces, place) = mpsc::channel(PLACE_CAPACITY);
        self.0.send(place).await.map_err(|_| Halt::Abandoned)?;
        Ok(Place { pieces, unsent: None })
    }
}

/// A piece, as the far end of its lane sees it.
pub(super) struct Arrival {
    pub payload: Option<Box<Payload>>,
    /// As far as the payload's own watermarks may move the receiver's.
    pub reach: i64,
    /// How far all lanes have come once the payload is processed. The barrier is set when it is in every lane.
    pub end: UnitEnd,
    pub sent: Instant,
}

impl Arrival {
    /// Adds the elements of the next, if nothing else tells the two apart. Says whether the next has no more to give.
    pub(super) fn absorb(&mut self, next: &Self) -> bool {
        match (self.payload.as_deref_mut(), next.payload.as_deref()) {
            (_, None) => true,
            (Some(Payload::Elements(own, _)), Some(Payload::Elements(more, _)))
                if self.reach == next.reach && own.source == more.source =>
            {
                own.append(more);
                true
            }
            _ => false,
        }
    }
}

/// The far end of all the lanes into one sink or inlet.
pub(super) struct Merge {
    pieces: SelectAll<BoxStream<'static, (usize, Piece)>>,
    /// For each lane, whether its elements' watermarks never go back.
    ordered: Vec<bool>,
    frontier: Frontier,
    barriers: usize,
}

impl Default for Merge {
    fn default() -> Self {
        Self { pieces: SelectAll::new(), ordered: Vec::new(), frontier: Frontier::new(0), barriers: 0 }
    }
}

impl Merge {
    /// Adds a lane with room for this many units. `probe` is that of the step that it leads to.
    pub(super) fn lane(&mut self, units: usize, ordered: bool, probe: &Probe) -> Lane {
        let ((lane, places), number) = (mpsc::channel(units), self.ordered.len());
        probe.watch_queue(&lane);
        self.ordered.push(ordered);
        self.frontier = Frontier::new(self.ordered.len());
        let pieces = stream::unfold((places, None), move |(mut places, current)| async move {
            let mut place: mpsc::Receiver<Piece> = match current {
                Some(place) => place,
                None => places.recv().await?,
            };
            let piece = place.recv().await?;
            let current = piece.end.is_none().then_some(place);
            Some(((number, piece), (places, current)))
        });
        self.pieces.push(pieces.boxed());
        Lane(lane)
    }

    pub(super) fn progress(&self) -> Progress {
        self.frontier.get()
    }

    /// None when every lane has ended. Nothing is lost if the call is cancelled.
    pub(super) async fn next(&mut self) -> Option<Arrival> {
        let (lane, Piece { payload, end, sent }) = self.pieces.next().await?;
        let reach = if self.ordered[lane] { self.frontier.reach_of(lane) } else { START_OF_TIME };
        if let Some(UnitEnd { progress, barrier }) = end {
            self.frontier.set(lane, progress);
            self.barriers += usize::from(barrier);
        }
        // No lane goes on past a barrier until the checkpoint is taken, so none needs to be held back here.
        let barrier = self.barriers == self.ordered.len();
        self.barriers %= self.ordered.len();
        Some(Arrival { payload, reach, end: UnitEnd { progress: self.progress(), barrier }, sent })
    }
}
