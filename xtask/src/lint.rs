use anyhow::{Context, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

pub(crate) fn run(shell: &Shell) -> anyhow::Result<()> {
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy --workspace --all-targets --all-features -- -D warnings").run()?;
    each_feature_alone(shell)?;
    // This program supplies its own panic handler, so it fails to build if anything brings in `std`.
    cmd!(shell, "cargo clippy --manifest-path xtask/no-std/Cargo.toml --target-dir target/no-std -- -D warnings").run()?;
    light_by_default(shell)?;
    no_tls_provider(shell)?;
    no_other_framework(shell)?;
    // Not verified: cargo would build against copies that it has cached under the same version.
    cmd!(shell, "cargo package --workspace --allow-dirty --no-verify --quiet").run()?;
    Ok(())
}

/// Each package's name and features, and whether it is published.
fn packages(shell: &Shell) -> anyhow::Result<Vec<(String, Vec<String>, bool)>> {
    let metadata: Value =
        serde_json::from_str(&cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?)?;
    let describe = |package: &Value| {
        let features = package["features"].as_object()?.keys().cloned().collect();
        Some((package["name"].as_str()?.to_owned(), features, package["publish"].is_null()))
    };
    metadata["packages"]
        .as_array()
        .and_then(|packages| packages.iter().map(describe).collect())
        .context("cargo's metadata")
}

fn each_feature_alone(shell: &Shell) -> anyhow::Result<()> {
    for (name, features, _) in
        packages(shell)?.into_iter().filter(|&(_, _, is_published)| is_published)
    {
        for feature in
            features.into_iter().filter(|feature| feature != "default").chain([String::new()])
        {
            cmd!(shell, "cargo clippy --quiet --package {name} --no-default-features --features={feature} -- -D warnings").run()?;
        }
    }
    Ok(())
}

/// The facade's defaults bring in no runtime, Redis or HTTP, and fewer crates than governor's.
fn light_by_default(shell: &Shell) -> anyhow::Result<()> {
    let crates = |package: &str| -> anyhow::Result<std::collections::BTreeSet<String>> {
        let tree = cmd!(shell, "cargo tree --package {package} --edges normal,build --prefix none")
            .read()?;
        Ok(tree.lines().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect())
    };
    let (ours, governors) = (crates("limiters")?, crates("governor")?);
    println!("limiters builds {} crates, and governor {}", ours.len(), governors.len());
    let heavy = ours.iter().find(|name| {
        ["tokio", "redis", "http", "governor"].iter().any(|heavy| name.starts_with(heavy))
    });
    ensure!(
        heavy.is_none() && ours.len() < governors.len(),
        "the default features are too heavy: {ours:?}"
    );
    Ok(())
}

/// With two providers built in, an application's own `rustls::ClientConfig::builder()` panics.
fn no_tls_provider(shell: &Shell) -> anyhow::Result<()> {
    let tree =
        cmd!(shell, "cargo tree --package limiters --features redis --edges normal --prefix none")
            .read()?;
    let provider =
        tree.lines().find(|line| line.starts_with("ring ") || line.starts_with("aws-lc"));
    ensure!(provider.is_none(), "the `redis` feature brings in {provider:?}");
    Ok(())
}

fn no_other_framework(shell: &Shell) -> anyhow::Result<()> {
    for (feature, others) in
        [("actix", "axum"), ("tower", "actix"), ("reqwest", "axum"), ("http", "tokio")]
    {
        let tree = cmd!(
            shell,
            "cargo tree --package limiters --features {feature} --edges normal --prefix none"
        )
        .read()?;
        let other = tree.lines().find(|line| line.starts_with(others));
        ensure!(other.is_none(), "the `{feature}` feature brings in {other:?}");
    }
    Ok(())
}
