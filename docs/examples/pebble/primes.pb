# For each number on its input, prints how many primes lie below it, and how long the longest
# Collatz sequence that starts below it is. A negative number divides by zero.

fn is_prime(n) {
    d = 2
    while d * d < n + 1 {
        if n % d == 0 { return 0 }
        d = d + 1
    }
    return 1
}

fn count_primes(limit) {
    count = 0
    n = 2
    while n < limit {
        count = count + is_prime(n)
        n = n + 1
    }
    return count
}

fn next(n) {
    if n % 2 { return 3 * n + 1 }
    return n / 2
}

# Remembers the lengths below `limit` in the heap.
fn length(n, limit) {
    if n == 1 { return 1 }
    if n < limit {
        if peek(n) == 0 { poke(n, length(next(n), limit) + 1) }
        return peek(n)
    }
    return length(next(n), limit) + 1
}

fn longest(limit) {
    if grow(0) < limit { grow(limit - grow(0)) }
    best = 0
    n = 1
    while n < limit {
        found = length(n, limit)
        if best < found { best = found }
        n = n + 1
    }
    return best
}

fn answer(limit) {
    print(count_primes(limit) / (0 < limit))
    print(longest(limit))
}

fn main() {
    limit = read()
    while limit {
        answer(limit)
        limit = read()
    }
}
