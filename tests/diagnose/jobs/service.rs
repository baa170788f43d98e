//! Jobs in Rust with a planted fault. The argument chooses one.
use std::sync::Mutex;
use std::{env, thread, time::Duration};

static INDEX: Mutex<u64> = Mutex::new(0);

#[inline(never)]
fn write_index(entries: &mut u64) {
    thread::sleep(Duration::from_millis(10));
    *entries += 1;
}

#[inline(never)]
fn cache_page(pages: &mut Vec<Vec<u8>>) {
    pages.push(vec![1; 100_000]);
}

fn main() {
    println!("done");
    let mut pages = Vec::new();
    while env::args().any(|word| word == "leak") {
        cache_page(&mut pages);
        thread::sleep(Duration::from_millis(10));
    }
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| loop {
                write_index(&mut INDEX.lock().unwrap());
                thread::sleep(Duration::from_millis(1));
            });
        }
    });
}
