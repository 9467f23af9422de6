//! Lists the pages, so that a new one cannot be left untested.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let mut pages =
        fs::read_dir("src")?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    pages.retain(|file| file.extension().is_some_and(|end| end == "md"));
    pages.extend(["../README.md", "../crates/limiters/README.md"].map(PathBuf::from));

    let mut modules = String::new();
    for page in pages {
        let name = page.to_string_lossy().replace(|c: char| !c.is_alphanumeric(), "_");
        modules += &format!(
            "#[cfg(doctest)] #[doc = include_str!({:?})] mod {name} {{}}\n",
            std::path::absolute(&page)?
        );
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("pages.rs"), modules)
}
