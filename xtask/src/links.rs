//! Checks that the links between the book's pages, and from the README, lead somewhere.

use std::path::Path;

use anyhow::ensure;
use pulldown_cmark::{Event, Options, Parser, Tag};
use xshell::Shell;

pub(crate) fn check(shell: &Shell) -> anyhow::Result<()> {
    let mut pages = shell.read_dir("docs/src")?;
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    let summary = shell.read_file("docs/src/SUMMARY.md")?;
    let mut faults = Vec::new();
    for page in &pages {
        let name = page.file_name().unwrap_or_default().to_string_lossy();
        if name != "SUMMARY.md" && !summary.contains(&format!("({name})")) {
            faults.push(format!("{name} is not in SUMMARY.md"));
        }
    }
    for page in pages.iter().chain(&[shell.current_dir().join("README.md")]) {
        for event in Parser::new_ext(&shell.read_file(page)?, Options::ENABLE_TABLES) {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
                && !dest_url.contains("://")
                && !leads_somewhere(shell, page, &dest_url)
            {
                faults.push(format!("{}: {dest_url}", page.display()));
            }
        }
    }
    ensure!(faults.is_empty(), "broken links:\n{}", faults.join("\n"));
    Ok(())
}

fn leads_somewhere(shell: &Shell, page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    let built = Path::new("target/book")
        .join(target.with_extension("html").file_name().unwrap_or_default());
    let has_anchor =
        || shell.read_file(built).is_ok_and(|html| html.contains(&format!("id=\"{anchor}\"")));
    target.exists() && (anchor.is_empty() || has_anchor())
}
