// For each byte of input, calls functions whose arguments and results the test knows.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
)

//go:noinline
func doSum(a, b int) int { return a + b }

//go:noinline
func doSmall(a int32) bool { return a < 0 }

//go:noinline
func doNarrow(a int64) (int32, error) { return int32(-a / 3), errors.New("no") }

//go:noinline
func doHalf(a int) float64 { return float64(a) / 2 }

//go:noinline
func doMany(a, b, c, d, e, f, g, h, i, j, k int) int { return a + b + c + d + e + f + g + h + i + j + k }

//go:noinline
func doNothing(a int) {}

//go:noinline
func doRecover(a int) (ok bool) {
	defer func() { ok = recover() != nil }()
	return doPanic(a) > 0
}

//go:noinline
func doPanic(a int) int { panic(a) }

//go:noinline
func grow(depth int) int {
	var pad [128]int
	if depth > 0 {
		pad[depth%128] = grow(depth - 1)
	}
	return pad[0] * 0
}

// Its stack moves, and other goroutines make the same call, before it returns.
//
//go:noinline
func doYield(name string, n int) int {
	runtime.Gosched()
	return grow(100) + n*10 + len(name)
}

// Leaves ones where the next calls' padding will be.
//
//go:noinline
func soil(a, b, c, d int) {}

func main() {
	input := bufio.NewScanner(os.Stdin)
	for input.Split(bufio.ScanBytes); input.Scan(); fmt.Print(".") {
		doSum(40, -42)
		soil(-1, -1, -1, -1)
		doSmall(-7)
		soil(-1, -1, -1, -1)
		doNarrow(21)
		doHalf(5)
		doNothing(9)
		doMany(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)
		soil(-1, -1, -1, -1)
		doRecover(3)
		var group sync.WaitGroup
		for n, name := range []string{"a", "bb", "ccc"} {
			group.Add(1)
			go func() { doYield(name, n); group.Done() }()
		}
		group.Wait()
	}
}
