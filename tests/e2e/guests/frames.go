// Has Go's own runtime name the places that the tests ask tapvm about.
package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

func printFrames(out io.Writer, pcs []uintptr) {
	frames := runtime.CallersFrames(pcs)
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Fprintf(out, "%s %s:%d\n", frame.Function, frame.File, frame.Line)
	}
}

// For each return address in the input: its frames, and an empty line. CallersFrames adds the
// callers of an inlined function only if another address follows, here one that it skips.
func nameAddresses() {
	out := bufio.NewWriter(os.Stdout)
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		pc, _ := strconv.ParseUint(in.Text(), 10, 64)
		printFrames(out, []uintptr{uintptr(pc), 1})
		fmt.Fprintln(out)
	}
	out.Flush()
}

var traps bool
var outside uintptr = 0xfffffff0
var sink int

//go:noinline
func bottom() int {
	if traps {
		return *(*int)(unsafe.Pointer(outside))
	}
	pcs := make([]uintptr, 100)
	printFrames(os.Stdout, pcs[:runtime.Callers(2, pcs)])
	return 0
}

type Store struct{ rooms [][]byte }
type BookStore struct{}
type Hotel struct {
	stars int
	*Store
}
type Stack[T any] struct{ items []T }
type Zähler int

func inner() int { return bottom() }
func outer() int { return inner() }

func (z Zähler) Count() int { return outer() }

func (s *Stack[T]) Each(visit func(T) int) (sum int) {
	for item := range slices.Values(s.items) {
		sum += visit(item)
	}
	return sum
}

//go:noinline
func Map[From, To any](from From, change func(From) To) To { return change(from) }

//go:noinline
func (s *Store) Enter() int {
	var counter interface{ Count() int } = new(Zähler)
	stack := Stack[interface{ Count() int }]{items: []interface{ Count() int }{counter}}
	return Map("", func(string) int {
		defer func() { sink = stack.Each(interface{ Count() int }.Count) }()
		return 0
	})
}

//go:noinline
func call(method func() int) int { return method() }

var guest interface{ Enter() int } = Hotel{Store: new(Store)}

//go:noinline
func (s *Store) Book(nights int) {
	s.rooms = append(s.rooms, make([]byte, 8<<20))
	for night := 0; night < nights; night++ {
		sink += night * night
	}
}

//go:noinline
func (*BookStore) Book() { sink++ }

func main() {
	switch os.Args[1] {
	case "name":
		nameAddresses()
	case "trap":
		// The first round prints its stack, and the second traps with the same one.
		for _, traps = range []bool{false, true} {
			call(guest.Enter)
		}
	case "book":
		store := new(Store)
		for round := 0; round < 3; round++ {
			store.Book(1000)
			new(BookStore).Book()
			sink += Map(round, func(n int) int { return n }) + len(Map("a", strings.ToUpper))
		}
		os.Stdin.Read(make([]byte, 1))
	case "serve":
		fmt.Println("ready")
		for {
			new(Store).Book(10_000_000)
		}
	}
}
