//! URLs, permissions, and files that are not for us.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use limiters::*;

use crate::support::*;

fn error_of(url: &str) -> String {
    Store::open(url, OnOutage::Allow).blocking().unwrap_err().to_string()
}

/// The error names the file and `cause`, and nothing in the folder has changed.
#[track_caller]
fn assert_refused(file: &File, cause: &str) {
    let before = fs::read(&file.path).unwrap();
    let error = error_of(&file.url());
    assert!(error.contains(file.path.to_str().unwrap()) && error.contains(cause), "{error}");
    assert!(fs::read(&file.path).unwrap() == before, "{cause}: the file has changed");
}

#[test]
fn the_usual_spellings_of_a_url_name_one_file() {
    let file = File::new();
    let path = file.folder.path().join("données d'été #1.db");
    let path = path.display();
    let urls = [
        format!("sqlite:{path}"),
        format!("sqlite://{path}"),
        format!(" SQLite:{path}\n"),
        format!("sqlite: {path}?"),
        format!("sqlite:{path}?sync=FULL&max_mib=5"),
    ];
    for (url, remaining) in urls.iter().zip([8, 7, 6, 5, 4]) {
        let store = Store::open_with(url, OnOutage::Deny, file.options()).blocking().unwrap();
        let api = store.limiter::<str>("api", plan("9/day")).unwrap();
        assert_eq!(left(api.try_acquire("ann").blocking()), remaining, "{url}");
    }
}

#[test]
fn a_bad_url_says_what_is_wrong() {
    let file = File::new();
    let (url, folder) = (file.url(), file.folder.path().display());
    for (url, cause) in [
        ("sqlite:".into(), r#"a file, like "sqlite:limits.db""#),
        ("sqlite::memory:".into(), r#"or "memory""#),
        ("limits.db".into(), r#"like "sqlite:limits.db""#),
        (format!("{url}?mode=ro"), r#"invalid option "mode""#),
        (format!("{url}?sync=off"), r#"invalid sync "off""#),
        (format!("{url}?max_mib=0"), r#"invalid max_mib "0""#),
        (format!("sqlite:{folder}"), "it is not a file"),
        (format!("sqlite:{folder}/missing/limits.db"), "missing/limits.db: No such file"),
    ] {
        assert!(error_of(&url).contains(cause), "{url}: {}", error_of(&url));
    }
    assert_eq!(fs::read_dir(&file.folder).unwrap().count(), 0);
}

#[test]
fn only_its_owner_can_read_it_and_it_is_one_file_once_closed() {
    for is_there in [false, true] {
        let file = File::new();
        if is_there {
            fs::write(&file.path, "").unwrap();
        }
        let modes = || {
            let mode = |entry: fs::DirEntry| entry.metadata().unwrap().permissions().mode() & 0o777;
            fs::read_dir(&file.folder).unwrap().flatten().map(mode).collect::<Vec<_>>()
        };
        let api = file.run(plan("9/day"));
        api.try_acquire("ann").blocking().unwrap();
        assert_eq!(modes(), [0o600; 3]);
        drop(api);
        assert_eq!(modes(), [0o600]);
    }
}

#[test]
fn a_file_that_is_not_ours_is_left_as_it_is() {
    for content in ["x", "\n", "quota = '1000/day'\n", &"\0".repeat(8_192)] {
        let file = File::new();
        fs::write(&file.path, content).unwrap();
        assert_refused(&file, "not a file of rate limits");
    }
    for sql in ["CREATE TABLE records (a)", "PRAGMA journal_mode = WAL", "PRAGMA user_version = 1"]
    {
        let file = File::new();
        file.sql().execute_batch(sql).unwrap();
        assert_refused(&file, "not a file of rate limits");
    }
}

#[test]
fn a_newer_or_damaged_file_is_left_as_it_is() {
    let used = || {
        let file = File::new();
        each_key(&file.run(plan("9/day")), 0..500).blocking();
        file
    };
    for (sql, cause) in [
        ("PRAGMA user_version = 2", "format 2, which needs a newer version"),
        ("DROP TABLE records", "damaged"),
        ("DELETE FROM upkeep", "damaged"),
    ] {
        let file = used();
        file.sql().execute_batch(sql).unwrap();
        assert_refused(&file, cause);
    }
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes[100..1_024].fill(7),
        |bytes| bytes[1_024..].fill(7),
    ];
    for damage in damages {
        let file = used();
        let mut bytes = fs::read(&file.path).unwrap();
        damage(&mut bytes);
        fs::write(&file.path, bytes).unwrap();
        assert_refused(&file, "damaged");
    }
}

#[test]
fn damage_that_is_found_later_stops_all_writing() {
    let file = File::new();
    each_key(&file.run(plan("9/day")), 0..500).blocking();
    let mut bytes = fs::read(&file.path).unwrap();
    let page =
        "SELECT pageno FROM dbstat WHERE name = 'records' AND pagetype = 'leaf' LIMIT 1 OFFSET 9";
    let page: u32 = file.sql().query_row(page, (), |row| row.get(0)).unwrap();
    bytes[(page as usize - 1) * 1_024..][..1_024].fill(7);
    fs::write(&file.path, &bytes).unwrap();

    let store = file.open();
    let api = store.limiter::<str>("api", plan("9/day")).unwrap();
    assert_eq!(api.keys(None).blocking().unwrap_err().outage(), Some(Outage::Rejected));
    assert_eq!(outage(api.try_acquire("ann").blocking()), Some(Outage::Rejected));
    assert!(store.ready().blocking().unwrap_err().to_string().contains("damaged"));
    drop((api, store));
    assert!(fs::read(&file.path).unwrap() == bytes);
}
