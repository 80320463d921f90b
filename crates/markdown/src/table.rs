//! A table as aligned lines, for a fixed-width font.

use pulldown_cmark::Alignment;
use unicode_width::UnicodeWidthStr;

/// A wider cell sticks out of its column, so that it does not pad every other row.
const WIDEST_COLUMN: usize = 40;

/// Lays out rows of cells. The first row is the header.
pub(crate) fn lay_out(rows: &[Vec<String>], alignments: &[Alignment]) -> String {
    let mut widths = vec![0; alignments.len()];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.width().min(WIDEST_COLUMN).max(*width);
        }
    }
    let mut lines: Vec<_> = rows.iter().map(|row| line(row, &widths, alignments)).collect();
    let dashes: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
    lines.insert(lines.len().min(1), dashes.join("-+-"));
    lines.join("\n")
}

fn line(row: &[String], widths: &[usize], alignments: &[Alignment]) -> String {
    let filled = row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
    let cells = row[..filled].iter().enumerate().map(|(column, cell)| {
        let spare = widths.get(column).map_or(0, |width| width.saturating_sub(cell.width()));
        let left = match alignments.get(column) {
            Some(Alignment::Right) => spare,
            Some(Alignment::Center) => spare / 2,
            _ => 0,
        };
        format!("{:left$}{cell}{:right$}", "", "", right = spare - left)
    });
    cells.collect::<Vec<_>>().join(" | ").trim_end().to_owned()
}
