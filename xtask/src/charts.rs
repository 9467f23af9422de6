//! The book's charts. They have no background, and colours that read on a light or a dark page.

use std::path::Path;
use std::time::Duration;

use limiters::*;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::report::Row;

const INK: RGBColor = RGBColor(128, 133, 142);
const GOOD: RGBColor = RGBColor(42, 133, 214);
const BAD: RGBColor = RGBColor(226, 112, 58);

fn font(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK)
}

fn label(anchor: HPos) -> TextStyle<'static> {
    font(17).pos(Pos::new(anchor, VPos::Center))
}

/// When each request was made, and when it could start if it was admitted.
type Outcomes = Vec<(f64, Option<f64>)>;

/// One request, a burst across the end of the first period, a pause, and twice the quota steadily.
fn outcomes(algorithm: impl Algorithm) -> Outcomes {
    let clock = ManualClock::new();
    let limiter = Limiter::with_clock(algorithm, clock.clone());
    let arrivals =
        [0].into_iter().chain((8_000..12_000).step_by(160)).chain((25_000..45_000).step_by(500));
    let decide = |at: Duration| {
        clock.set(at);
        (
            at.as_secs_f64(),
            limiter.try_acquire().ok().map(|allowed| (at + allowed.delay()).as_secs_f64()),
        )
    };
    arrivals.map(Duration::from_millis).map(decide).collect()
}

/// The same traffic through each algorithm.
pub(crate) fn algorithms(file: &Path) -> anyhow::Result<()> {
    let quota = "10/10s".parse()?;
    let rows = [
        ("TokenBucket", outcomes(TokenBucket::new(quota))),
        ("LeakyBucket", outcomes(LeakyBucket::new(quota))),
        ("FixedWindow", outcomes(FixedWindow::new(quota))),
        ("SlidingWindow", outcomes(SlidingWindow::new(quota))),
        ("SlidingLog", outcomes(SlidingLog::new(quota))),
    ];
    let area = SVGBackend::new(file, (760, 340)).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(10)
        .margin_left(115)
        .x_label_area_size(42)
        .build_cartesian_2d(-0.5..55.0, 0.0..5.6)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .axis_style(INK)
        .label_style(font(16))
        .x_label_formatter(&|x| format!("{x:.0}"))
        .x_desc("seconds")
        .draw()?;
    for (y, (name, outcomes)) in [4.5, 3.5, 2.5, 1.5, 0.5].into_iter().zip(rows) {
        let mark = |x, height, colour: RGBColor| {
            PathElement::new([(x, y), (x, y + height)], colour.stroke_width(1))
        };
        chart.draw_series(outcomes.iter().map(|&(at, start)| {
            start.map_or(mark(at, -0.2, BAD), |start| mark(start, 0.45, GOOD))
        }))?;
        let admitted = outcomes.iter().filter(|(_, start)| start.is_some()).count();
        area.draw_text(name, &label(HPos::Left), (4, chart.backend_coord(&(0.0, y + 0.15)).1))?;
        area.draw_text(
            &format!("{admitted} of {}", outcomes.len()),
            &label(HPos::Right),
            (756, chart.backend_coord(&(0.0, y - 0.15)).1),
        )?;
    }
    area.draw_text(
        "admitted, at the time it may start",
        &label(HPos::Left).color(&GOOD),
        (120, 14),
    )?;
    area.draw_text("refused", &label(HPos::Left).color(&BAD), (380, 14))?;
    Ok(area.present()?)
}

/// Each ratio that has a goal, on a logarithmic scale.
pub(crate) fn ratios(file: &Path, rows: &[Row]) -> anyhow::Result<()> {
    let bars: Vec<_> =
        rows.iter().filter_map(|row| Some((row, row.ratio()?, row.goal_ratio()?))).collect();
    let area = SVGBackend::new(file, (800, 20 * bars.len() as u32 + 60)).into_drawing_area();
    let scale =
        (0.4..200.0).log_scale().with_key_points(vec![0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0]);
    let mut chart = ChartBuilder::on(&area)
        .margin(10)
        .margin_left(440)
        .x_label_area_size(42)
        .build_cartesian_2d(scale, 0.0..bars.len() as f64)?;
    let description = "times better than the peer; the tick is the goal";
    chart
        .configure_mesh()
        .disable_y_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(INK.mix(0.25))
        .axis_style(INK)
        .label_style(font(15))
        .x_label_formatter(&|x| format!("{x}x"))
        .x_desc(description)
        .draw()?;
    for (y, (row, ratio, goal)) in bars.into_iter().rev().enumerate() {
        let (y, colour) = (y as f64 + 0.5, if row.meets_goal() { GOOD } else { BAD });
        chart.draw_series([Rectangle::new(
            [(0.4, y - 0.3), (ratio.clamp(0.41, 200.0), y + 0.3)],
            colour.filled(),
        )])?;
        chart.draw_series([PathElement::new(
            [(goal, y - 0.45), (goal, y + 0.45)],
            INK.stroke_width(3),
        )])?;
        let name =
            format!("{} ({})", row.ours.case, row.peer.as_ref().map_or("", |peer| &peer.who));
        area.draw_text(
            &name,
            &font(15).pos(Pos::new(HPos::Right, VPos::Center)),
            (432, chart.backend_coord(&(1.0, y)).1),
        )?;
    }
    Ok(area.present()?)
}
