//! Latency against time, under a row of bars for each fault, as SVG. Calls that fall on one spot
//! share a dot, so the page does not grow with the traffic.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use super::escape;
use crate::history::Class;

const LEFT: f64 = 90.0;
const WIDTH: f64 = 1100.0;
const FAULT_ROW: f64 = 14.0;

/// The latency axis is logarithmic, from a tenth of a millisecond.
const DECADES: [&str; 6] = ["0.1 ms", "1 ms", "10 ms", "100 ms", "1 s", "10 s"];
const DECADE_HEIGHT: f64 = 70.0;
const COLUMNS: u32 = 600;
const ROWS_PER_DECADE: f64 = 30.0;

pub(crate) struct Plot {
    column: Duration,
    end: Duration,
    dots: BTreeMap<Class, BTreeSet<(u32, u32)>>,
    faults: BTreeMap<String, Vec<(Range<Duration>, String)>>,
}

impl Plot {
    pub(crate) fn new(length: Duration) -> Self {
        let (dots, faults) = Default::default();
        Self { column: length / COLUMNS, end: length / COLUMNS, dots, faults }
    }

    pub(crate) fn add_op(&mut self, began: Duration, latency: Duration, class: Class) {
        let decades = (latency.as_secs_f64() * 1e4).log10().clamp(0.0, DECADES.len() as f64 - 1.0);
        let dot = (began.div_duration_f64(self.column) as u32, (decades * ROWS_PER_DECADE) as u32);
        self.dots.entry(class).or_default().insert(dot);
        self.end = self.end.max(began);
    }

    pub(crate) fn add_fault(
        &mut self,
        fault: impl fmt::Display,
        span: Range<Duration>,
        detail: String,
    ) {
        self.faults.entry(fault.to_string()).or_default().push((span, detail));
    }

    fn x(&self, time: Duration) -> f64 {
        LEFT + WIDTH * time.div_duration_f64(self.end)
    }

    fn draw_faults(&self, f: &mut fmt::Formatter<'_>, top: f64, bottom: f64) -> fmt::Result {
        for (row, (fault, turns)) in self.faults.iter().enumerate() {
            let y = row as f64 * FAULT_ROW;
            writeln!(f, r#"<text y="{}">{fault}</text>"#, y + 10.0)?;
            for (span, detail) in turns {
                let (x, end) = (self.x(span.start), self.x(span.end));
                let bar = format!(r#"<rect x="{x:.1}" width="{:.1}""#, (end - x).max(1.0));
                let title = format!("<title>{fault}, {span:.1?}: {}</title>", escape(detail));
                writeln!(f, r#"{bar} class="fault" y="{y}" height="11">{title}</rect>"#)?;
                writeln!(f, r#"{bar} class="shade" y="{top}" height="{}"/>"#, bottom - top)?;
            }
        }
        Ok(())
    }

    fn draw_axes(&self, f: &mut fmt::Formatter<'_>, bottom: f64) -> fmt::Result {
        for (decade, label) in DECADES.iter().enumerate() {
            let (y, right) = (bottom - decade as f64 * DECADE_HEIGHT, LEFT + WIDTH);
            writeln!(f, r#"<line class="grid" x1="{LEFT}" x2="{right}" y1="{y}" y2="{y}"/>"#)?;
            writeln!(f, r#"<text x="40" y="{}">{label}</text>"#, y + 4.0)?;
        }
        for time in (0..10).map(|tenth| self.end * tenth / 10) {
            let (x, y) = (self.x(time), bottom + 18.0);
            writeln!(f, r#"<text x="{x:.0}" y="{y}">{:.0} s</text>"#, time.as_secs_f64())?;
        }
        Ok(())
    }
}

impl fmt::Display for Plot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let top = (self.faults.len() + 1) as f64 * FAULT_ROW;
        let bottom = top + (DECADES.len() - 1) as f64 * DECADE_HEIGHT;
        writeln!(f, r#"<svg viewBox="0 0 {} {}">"#, LEFT + WIDTH + 10.0, bottom + 25.0)?;
        self.draw_faults(f, top, bottom)?;
        self.draw_axes(f, bottom)?;
        for (class, dots) in &self.dots {
            write!(f, r#"<path class="{class:?}" d=""#)?;
            for &(column, row) in dots {
                let y = bottom - f64::from(row) / ROWS_PER_DECADE * DECADE_HEIGHT;
                write!(f, "M{:.0} {y:.0}h0", self.x(self.column * column))?;
            }
            writeln!(f, r#""/>"#)?;
        }
        writeln!(f, "</svg>")
    }
}
