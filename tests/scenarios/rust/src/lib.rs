#![cfg(test)]

use std::{hint::black_box, process, thread, time::Duration};

fn wait(seconds: f64) {
    thread::sleep(Duration::from_secs_f64(seconds));
}

#[test]
fn memory_a_small() {
    wait(0.7);
}

#[test]
fn memory_big() {
    wait(0.3);
    let block = black_box(vec![1u8; 120 << 20]);
    wait(0.4);
    drop(block);
    wait(0.3);
}

#[test]
fn outcome_fails() {
    panic!();
}

#[test]
#[ignore]
fn outcome_skips() {}

#[test]
fn refused() {
    wait(0.5);
    black_box(vec![1u8; 1 << 56]);
}

#[test]
fn both_dies() {
    wait(1.0);
    process::Command::new("sh").args(["-c", "kill -9 $PPID"]).status().unwrap();
}

#[test]
fn both_waits() {
    wait(3.0);
}
