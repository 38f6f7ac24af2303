"""One small program in three languages, for the tests of counts by line. They print nothing."""

import re


def lines_of(source):
    """The numbers of the lines that end in a comment of one word, by that word."""
    return {match[1]: number for number, line in enumerate(source.splitlines(), 1)
            if (match := re.search(r"// (\w+)$", line))}


# There are 168 primes below 1,000, and striking out their multiples takes 1,956 steps.
C = """static char struck[1000];
static int is_prime(int n) { return !struck[n]; } // test

__attribute__((noinline)) int sieve(int limit) {
    int primes = 0;
    for (int n = 2; n < limit; n++) {
        if (!is_prime(n)) // call
            continue;
        primes++; // found
        for (int m = 2 * n; m < limit; m += n) struck[m] = 1; // strike
    }
    return primes;
}

__attribute__((noinline)) int unused(int n) {
    return n * 3; // never
}

int main(int argc, char **argv) { return argc > 1 ? unused(argc) : sieve(999 + argc) != 168; }
"""

RUST = """#[inline(never)]
fn sieve(limit: usize) -> usize {
    let mut struck = vec![false; limit];
    let mut primes = Vec::new();
    for n in 2..limit {
        if struck[n] {
            continue;
        }
        primes.push(n); // found
        (2 * n..limit).step_by(n).for_each(|m| struck[m] = true);
    }
    primes.len()
}

fn main() {
    assert_eq!(sieve(999 + std::env::args().count()), 168);
}
"""

GO = """package main

import "runtime"

//go:noinline
func deep(n int) int { // deep
    var pad [64]int
    if n == 0 {
        return 0
    }
    pad[n%64] = deep(n-1) + 1 // recurse
    return pad[n%64]
}

//go:noinline
func sieve(limit int, found chan int) { // sieve
    struck := make([]bool, limit)
    for n := 2; n < limit; n++ {
        if struck[n] { // test
            continue
        }
        found <- n // found
        runtime.Gosched() // yield
        for m := 2 * n; m < limit; m += n {
            struck[m] = true
        }
    }
    close(found) // close
}

func main() {
    found := make(chan int)
    go sieve(1000, found)
    for range found {
    }
    deep(500)
}
"""
