//! A deploy, in which 0.1.0 and this version take turns on one server.

use limiter_testservers::Server;

mod program;

use program::{STEP_WITH_RECEIPTS, STEPS, Step};

fn restore(server: &Server, step: &Step) {
    server.run::<()>("FLUSHALL");
    for (name, parts) in &step.keys {
        for (part, score) in parts {
            let bytes = hex::decode(part).unwrap();
            match score {
                Some(score) => server.try_run::<()>(("ZADD", name, score, bytes)).unwrap(),
                None => server.try_run::<()>(("SET", name, bytes)).unwrap(),
            }
        }
    }
}

#[tokio::test]
async fn each_step_goes_on_from_what_the_release_stored_and_stores_what_the_release_reads() {
    let released: Vec<Step> =
        serde_json::from_str(include_str!("released_format/0.1.0.json")).unwrap();
    assert_eq!(released.len() as u64, STEPS);
    let server = Server::start();
    for (number, released) in (0..).zip(&released) {
        let ours = program::run(&server, number).await;
        assert_eq!(ours.answers, released.answers, "step {number}");
        if number < STEP_WITH_RECEIPTS {
            assert_eq!(ours.keys, released.keys, "step {number}");
        }
        // The same keys, each with a record of format 1 and of the same length.
        let shape = |step: &Step| -> Vec<_> {
            let records = step.keys.iter().map(|(name, parts)| (name, &parts[0].0));
            records
                .map(|(name, record)| (name.clone(), record[..4].to_owned(), record.len()))
                .collect()
        };
        assert_eq!(shape(&ours), shape(released), "step {number}");
        restore(&server, released);
    }
}
