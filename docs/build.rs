//! Lists the pages, so that a new one cannot be left untested.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let list = |folder| {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()
    };
    let readmes =
        list("../crates")?.into_iter().chain(["..".into()]).map(|folder| folder.join("README.md"));
    let is_page = |file: &PathBuf| file.exists() && file.extension().is_some_and(|end| end == "md");

    let mut modules = String::new();
    for page in list("src")?.into_iter().chain(readmes).filter(is_page) {
        let name = page.to_string_lossy().replace(|c: char| !c.is_alphanumeric(), "_");
        modules += &format!(
            "#[cfg(doctest)] #[doc = include_str!({:?})] mod {name} {{}}\n",
            page.canonicalize()?
        );
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("pages.rs"), modules)
}
