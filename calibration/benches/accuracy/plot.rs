//! Draws predicted against measured times.

use std::path::Path;

use plotters::prelude::*;

use crate::{Group, Outcome, Point};

/// In microseconds.
const RANGE: std::ops::Range<f64> = 0.5..2e6;
const COLOURS: [(Group, RGBColor); 6] = [
    (Group::Nccl, RGBColor(213, 94, 0)),
    (Group::LibraryCollectives, RGBColor(230, 159, 0)),
    (Group::NamedAlgorithms, RGBColor(204, 121, 167)),
    (Group::Schedules, RGBColor(0, 158, 115)),
    (Group::Streams, RGBColor(0, 114, 178)),
    (Group::Fitted, RGBColor(60, 60, 60)),
];

fn label(microseconds: &f64) -> String {
    match *microseconds {
        ..999.0 => format!("{microseconds:.0} µs"),
        ..999e3 => format!("{:.0} ms", microseconds / 1e3),
        _ => format!("{:.0} s", microseconds / 1e6),
    }
}

pub(crate) fn draw(points: &[Point], path: &Path) -> Outcome {
    let area = SVGBackend::new(path, (720, 680)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .margin(16)
        .x_label_area_size(48)
        .y_label_area_size(76)
        .build_cartesian_2d(RANGE.log_scale(), RANGE.log_scale())?;
    let font = ("sans-serif", 17);
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("measured").y_desc("predicted").label_style(font).max_light_lines(0);
    mesh.x_label_formatter(&label).y_label_formatter(&label).draw()?;
    for (factor, opacity) in [(1.0, 0.8), (2.0, 0.3), (0.5, 0.3)] {
        let ends = [2.0 * RANGE.start, RANGE.end / 2.0].map(|time| (time, time * factor));
        chart.draw_series(LineSeries::new(ends, BLACK.mix(opacity)))?;
    }
    for (group, colour) in COLOURS {
        let dot = move |at, radius| Circle::new(at, radius, colour.filled());
        let own = points.iter().filter(|point| point.group == group);
        let dots = own.map(|it| Circle::new((it.measured, it.predicted), 2, colour.filled()));
        chart.draw_series(dots)?.label(group.name()).legend(move |(x, y)| dot((x + 10, y), 4));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(font)
        .background_style(WHITE)
        .draw()?;
    Ok(area.present()?)
}
