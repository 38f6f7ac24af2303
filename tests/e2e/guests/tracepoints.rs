use std::io::Read;

static mut SINK: u64 = 0;

#[no_mangle]
#[inline(never)]
pub extern "C" fn trace_order(site: *const u8, id: i64, name: *const u8, size: usize, price: f64) {
    while site.is_null() {
        let all = 0x746170766d7470 ^ id as u64 ^ name as u64 ^ size as u64 ^ price.to_bits();
        unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(SINK), all) }
    }
}

fn order(id: i64, customer: &str, price: f64) {
    let site = "tapvm_tracepoint:shop:order\0i:id\0t:customer\0f:price\0\0";
    trace_order(site.as_ptr(), id, customer.as_ptr(), customer.len(), price);
}

fn main() {
    println!("ready");
    for (id, _) in (1..).zip(std::io::stdin().bytes()) {
        order(id, if id % 2 == 1 { "ada" } else { "grace" }, id as f64 * 1.25);
        println!("ready");
    }
}
