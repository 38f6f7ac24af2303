// For each byte of input, calls functions that print their own arguments as JSON.
use std::io::Read;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

struct Order { id: u64, owner: String, sizes: Vec<i16> }
static SERVED: AtomicU32 = AtomicU32::new(40);

#[inline(never)]
fn texts(tenant: &str, owned: String, body: &[u8], borrowed: &String, small: i8) {
    println!(r#"{{"tenant": {:?}, "owned": {:?}, "body": {:?}, "borrowed": {:?}, "small": {}}}"#,
             tenant, owned, String::from_utf8_lossy(body), borrowed, small);
}

#[inline(never)]
fn parts(order: &Order, pair: (u8, u32), maybe: Option<u32>, _nothing: (), list: &[u32], last: f64) {
    println!(r#"{{"order.id": {}, "order.owner": {:?}, "order.sizes[1]": {}, "pair.0": {}, "pair.1": {}, "list[1]": {}, "list.length": {}, "last": {:?}, "SERVED": {}}}"#,
             order.id, order.owner, order.sizes[1], pair.0, pair.1, list[1], list.len(), last,
             SERVED.fetch_add(maybe.unwrap_or(1), Relaxed));
}

fn main() {
    println!("ready");
    for byte in std::io::stdin().bytes() {
        let n = byte.unwrap();
        let name = format!("tenant-{}", n);
        texts(&name[1..], name.to_uppercase(), name[2..].as_bytes(), &name, -(n as i8));
        let order = Order { id: n as u64 + 7, owner: name, sizes: vec![1, -(n as i16)] };
        let list = vec![n as u32 * 5; n as usize];
        parts(&order, (n, n as u32 * 1000), (n & 1 == 1).then(|| n as u32), (), &list, n as f64 / 4.0);
        println!("ready");
    }
}
