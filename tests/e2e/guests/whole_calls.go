// Calls that yield, grow their stacks, panic and exit. It prints its own account of them.
// It imports little, since a test compiles all that it runs.
package main

import (
	"iter"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// A call lasts longer than Inside, which it measures itself, and less than Outside, its caller's.
type account struct {
	Calls, Unwound  int
	Inside, Outside time.Duration
}

var accounts = map[string]*account{}

func of(name string) *account {
	if accounts[name] == nil {
		accounts[name] = &account{}
	}
	return accounts[name]
}

// What is asleep here would count for a call whose end was noticed late.
func rest() { time.Sleep(5 * time.Millisecond) }

func (a *account) time(call func()) {
	start := time.Now()
	call()
	a.Outside += time.Since(start)
	rest()
}

func (a *account) yield() {
	start := time.Now()
	a.Calls++
	runtime.Gosched()
	time.Sleep(time.Millisecond)
	a.Inside += time.Since(start)
}

//go:noinline
func doSleep(a *account) { a.yield() }

// It has no check of the stack.
//
//go:noinline
//go:nosplit
func doNosplit(a *account) { a.yield() }

//go:noinline
func doLargeFrame(a *account, i int) byte {
	var room [20000]byte
	room[i] = 1
	a.yield()
	return room[i/2]
}

// The stack grows on the way down, and the collector shrinks it again at `shrinkAt`.
//
//go:noinline
func doRecursion(a *account, levels, shrinkAt int) {
	if levels == 0 {
		a.yield()
		return
	}
	a.Calls++
	start := time.Now()
	doRecursion(a, levels-1, shrinkAt)
	a.Outside += time.Since(start)
	if levels == shrinkAt {
		runtime.GC()
	}
	a.Inside += time.Since(start)
}

//go:noinline
func doPanic(a *account, nowhere *int) {
	a.yield()
	a.Unwound++
	if a.Calls%2 == 0 {
		panic("on purpose")
	}
	*nowhere = 1
}

//go:noinline
func catch(call func()) {
	defer func() { recover() }()
	call()
}

//go:noinline
func doRecover(a *account) {
	defer func() { recover() }()
	a.yield()
	panic("on purpose")
}

//go:noinline
func doGoexit(a *account) {
	a.yield()
	a.Unwound++
	runtime.Goexit()
}

//go:noinline
func doCoroutine(a *account, give func(int) bool) {
	give(1)
	a.yield()
	give(2)
}

//go:noinline
func doForever(a *account) {
	a.yield()
	a.Unwound++
	select {}
}

type base struct{ a *account }

//go:noinline
func (b *base) Jump() { b.a.yield() }

// The compiler writes its method Jump, which jumps to that of `base`.
type doWrapper struct {
	padding int
	*base
}

var jumper interface{ Jump() }

func inGoroutine(call func()) {
	done := make(chan bool)
	go func() {
		defer close(done)
		call()
	}()
	<-done
}

//go:wasmexport everyKind
func everyKind() {
	var group sync.WaitGroup
	for range 50 {
		group.Add(1)
		go func() {
			defer group.Done()
			for range 2 {
				a := of("main.doSleep")
				a.time(func() { doSleep(a) })
				a = of("main.doNosplit")
				a.time(func() { doNosplit(a) })
				a = of("main.doLargeFrame")
				a.time(func() { inGoroutine(func() { doLargeFrame(a, 7) }) })
				a = of("main.doRecover")
				a.time(func() { doRecover(a) })
			}
		}()
	}
	group.Wait()
	// Alone, so that no wait for another goroutine loosens the bounds.
	for range 4 {
		a := of("main.doPanic")
		a.time(func() { catch(func() { doPanic(a, nil) }) })
		a = of("main.doGoexit")
		a.time(func() { inGoroutine(func() { doGoexit(a) }) })
		a = of("main.__doWrapper_.Jump")
		jumper = &doWrapper{base: &base{a}}
		a.time(func() { jumper.Jump() })
		a = of("main.doCoroutine")
		a.time(func() {
			next, stop := iter.Pull(func(give func(int) bool) { doCoroutine(a, give) })
			next()
			next()
			stop()
		})
	}
	a := of("main.doRecursion")
	a.time(func() { inGoroutine(func() { doRecursion(a, 500, 499) }) })
	a = of("main.doForever")
	go doForever(a)
	for a.Unwound == 0 {
		rest()
	}
	a.Outside = time.Hour
	for name, a := range accounts {
		println(name, a.Calls, a.Unwound, a.Inside, a.Outside)
	}
}

// It prints how many frames runtime.Callers sees, none of which is inlined, without goexit.
//
//go:noinline
func showDepth() { println(runtime.Callers(1, make([]uintptr, 100)) - 1) }

//go:noinline
func descend(levels int) {
	runtime.Gosched()
	if levels > 0 {
		descend(levels - 1)
	}
	runtime.Gosched()
	showDepth()
}

//go:noinline
func doWait(release chan bool) { <-release }

//go:noinline
func doDive(levels int) {
	if levels > 1 {
		doDive(levels - 1)
	}
}

// "" at the end of the input.
func readLine() (line string) {
	for next := []byte{0}; ; line += string(next) {
		if n, _ := syscall.Read(0, next); n < 1 || next[0] == '\n' {
			return line
		}
	}
}

// Obeys one word a line, and echoes it.
func main() {
	syscall.SetNonblock(0, false)
	release := make(chan bool)
	for word := readLine(); word != ""; word = readLine() {
		switch word {
		case "begin":
			go doWait(release)
		case "end":
			release <- true
		case "all":
			everyKind()
		case "depths":
			descend(3)
		case "dive":
			doDive(1<<17 + 10)
		case "crash":
			doPanic(of(""), nil)
		}
		rest()
		println(word)
	}
}
