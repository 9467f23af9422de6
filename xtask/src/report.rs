//! The benchmarks' figures as a table.

use anyhow::{Context, ensure};
use serde::Deserialize;

/// One side's measurement. Less is better.
#[derive(Clone, Deserialize)]
pub(crate) struct Figure {
    pub(crate) case: String,
    pub(crate) who: String,
    value: f64,
    unit: String,
    /// For a peer, the least ratio that we aim for. For ours, the most that it may be.
    goal: Option<f64>,
}

pub(crate) struct Row {
    pub(crate) ours: Figure,
    pub(crate) peer: Option<Figure>,
}

impl Row {
    pub(crate) fn ratio(&self) -> Option<f64> {
        Some(self.peer.as_ref()?.value / self.ours.value)
    }

    pub(crate) fn goal_ratio(&self) -> Option<f64> {
        self.peer.as_ref()?.goal
    }

    /// A ratio is judged as it is shown, to two decimals.
    pub(crate) fn meets_goal(&self) -> bool {
        let is_ahead = |(ratio, goal): (f64, f64)| (ratio * 100.0).round() >= goal * 100.0;
        self.ours.goal.is_none_or(|most| self.ours.value <= most)
            && self.ratio().zip(self.goal_ratio()).is_none_or(is_ahead)
    }

    fn cells(&self) -> [String; 5] {
        let goal = self
            .ours
            .goal
            .map(|most| format!("at most {most}"))
            .or(self.goal_ratio().map(|goal| format!("{goal}x")));
        let goal = goal.unwrap_or_default() + if self.meets_goal() { "" } else { ", missed" };
        let peer = self.peer.as_ref().map(|peer| format!("{}: {}", peer.who, peer.shown()));
        let ratio = self.ratio().map(|ratio| format!("{ratio:.2}x"));
        [
            self.ours.case.clone(),
            self.ours.shown(),
            peer.unwrap_or_default(),
            ratio.unwrap_or_default(),
            goal,
        ]
    }
}

impl Figure {
    fn shown(&self) -> String {
        let decimals = usize::from(self.value < 100.0);
        format!("{:.decimals$} {}", self.value, self.unit)
    }
}

/// For each case, a row for its best peer and for any other that there is a goal against. Each is from
/// the run that gave its median, so that both sides of a ratio were measured together.
pub(crate) fn rows(runs: &[String]) -> anyhow::Result<Vec<Row>> {
    let mut runs = runs.iter().map(|run| rows_of_run(run)).collect::<Result<Vec<_>, _>>()?;
    let count = runs[0].len();
    ensure!(runs.iter().all(|run| run.len() == count), "the runs measured different cases");
    let median = |_| {
        let mut each: Vec<_> = runs.iter_mut().map(|run| run.remove(0)).collect();
        let measure = |row: &Row| row.ratio().unwrap_or(-row.ours.value);
        each.sort_by(|a, b| measure(a).total_cmp(&measure(b)));
        each.swap_remove((each.len() - 1) / 2)
    };
    let mut rows: Vec<_> = (0..count).map(median).collect();
    let closest = |case: &str| {
        let ratios = rows.iter().filter(|row| row.ours.case == case).filter_map(Row::ratio);
        ratios.min_by(f64::total_cmp)
    };
    let is_shown: Vec<_> = rows
        .iter()
        .map(|row| row.goal_ratio().is_some() || row.ratio() == closest(&row.ours.case))
        .collect();
    let mut is_shown = is_shown.into_iter();
    rows.retain(|_| is_shown.next() == Some(true));
    rows.sort_by_key(|row| row.peer.is_none());
    Ok(rows)
}

/// A row for each peer, or for each case that has none.
fn rows_of_run(json_lines: &str) -> anyhow::Result<Vec<Row>> {
    let figures =
        json_lines.lines().map(serde_json::from_str).collect::<Result<Vec<Figure>, _>>()?;
    let mut rows = Vec::new();
    for case in figures.chunk_by(|a, b| a.case == b.case) {
        let (ours, peers): (Vec<_>, Vec<_>) =
            case.iter().cloned().partition(|figure| figure.who == "ours");
        let ours =
            ours.first().with_context(|| format!("{} has no figure of ours", case[0].case))?;
        let alone = peers.is_empty().then_some(None);
        rows.extend(
            peers.into_iter().map(Some).chain(alone).map(|peer| Row { ours: ours.clone(), peer }),
        );
    }
    Ok(rows)
}

/// Markdown, padded so that it also reads well in a terminal.
pub(crate) fn table(rows: &[Row]) -> String {
    let mut lines = vec![["Case", "Ours", "Peer", "Ratio", "Goal"].map(String::from)];
    lines.extend(rows.iter().map(Row::cells));
    let widths: [usize; 5] = std::array::from_fn(|column| {
        lines.iter().map(|cells| cells[column].len()).max().unwrap_or(0)
    });
    lines.insert(1, widths.map(|width| "-".repeat(width)));
    let line = |cells: &[String; 5]| {
        cells
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("| {cell:width$} "))
            .collect::<String>()
            + "|\n"
    };
    lines.iter().map(line).collect()
}

#[test]
fn a_case_shows_its_best_peer_and_each_goal() {
    let figures = [
        ("ours", 10.0, None),
        ("slow", 50.0, Some(6.0)),
        ("middling", 30.0, None),
        ("best", 20.0, None),
    ];
    let lines = figures.map(|(who, value, goal)| serde_json::json!({ "case": "A", "who": who, "value": value, "unit": "ns", "goal": goal }).to_string());
    let cells: Vec<_> =
        rows(&[lines.join("\n")]).unwrap().iter().map(|row| row.cells().join("|")).collect();
    assert_eq!(
        cells,
        ["A|10.0 ns|slow: 50.0 ns|5.00x|6x, missed", "A|10.0 ns|best: 20.0 ns|2.00x|"]
    );
}

#[test]
fn a_row_is_from_the_run_with_the_median_ratio() {
    let figure =
        |who, value| serde_json::json!({ "case": "A", "who": who, "value": value, "unit": "ns" });
    let runs = [(10.0, 40.0), (30.0, 60.0), (20.0, 30.0)]
        .map(|(ours, peer)| format!("{}\n{}", figure("ours", ours), figure("peer", peer)));
    assert_eq!(rows(&runs).unwrap()[0].cells().join("|"), "A|30.0 ns|peer: 60.0 ns|2.00x|");
}
