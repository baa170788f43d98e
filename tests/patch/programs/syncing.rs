// For each line "save COUNT" it writes and syncs a file that often, and answers "done".
use std::io::{BufRead, Write};

#[inline(never)]
fn save(mut file: &std::fs::File) {
    file.write_all(b"x").unwrap();
    file.sync_all().unwrap();
}

fn main() {
    let file = std::fs::File::create("saved").unwrap();
    println!("done");
    for line in std::io::stdin().lock().lines() {
        let count = line.unwrap()["save ".len()..].parse().unwrap();
        (0..count).for_each(|_: u32| save(&file));
        println!("done");
    }
}
