// Goroutines in many states. The first argument chooses what it does.
package main

import (
	"iter"
	"os"
	"runtime"
	"sort"
	"strconv"
	"sync"
	"time"
	"unsafe"
)

var sink uint64
var kept [][]byte

type account struct{ sync.Mutex }

func transfer(from, to *account) {
	from.Lock()
	for to.TryLock() {
		to.Unlock()
		runtime.Gosched()
	}
	to.Lock()
}

func receive(c chan int) { <-c }

//go:noinline
func descend(depth int, bottom func()) {
	if depth > 0 {
		descend(depth-1, bottom)
	} else {
		bottom()
	}
	sink++
}

func forever() { select {} }

// Lets all the others run until they block.
func settle() {
	for range 20 {
		runtime.Gosched()
	}
}

func blockMany() {
	var a, b account
	var rw sync.RWMutex
	var group sync.WaitGroup
	never, full := make(chan int), make(chan int)
	rw.Lock()
	group.Add(1)
	go transfer(&a, &b)
	go transfer(&b, &a)
	for range 3 {
		go receive(never)
	}
	go receive(nil)
	go func() { full <- 1 }()
	go func() {
		select {
		case <-never:
		case <-time.After(time.Hour):
		}
	}()
	go rw.RLock()
	go group.Wait()
	go time.Sleep(time.Hour)
	go func() {
		cond := sync.NewCond(new(sync.Mutex))
		cond.L.Lock()
		cond.Wait()
	}()
	go descend(30, forever)
	go func() {
		defer forever()
		*(*int)(nil) = 1
	}()
	go func() {}()
	next, _ := iter.Pull(func(yield func(int) bool) { yield(1) })
	next()
	settle()
}

// Its callers are no longer on the wasm stack when `work` runs.
//
//go:noinline
func afterYield(work func()) {
	time.Sleep(time.Millisecond)
	work()
	sink++
}

//go:noinline
func serve(work func()) { afterYield(work); sink++ }

//go:noinline
func spin() {
	for {
		sink++
	}
}

//go:noinline
func crash() { sink = *(*uint64)(unsafe.Pointer(uintptr(0xfffffff0))) }

//go:noinline
func allocate() { kept = append(kept, make([]byte, 32<<20)) }

// Overwrites the return address of its caller.
//
//go:noinline
func spoil(word uint64, then func()) {
	var pcs [1]uintptr
	runtime.Callers(3, pcs[:])
	for at := uintptr(unsafe.Pointer(&word)); ; at += 8 {
		if slot := (*uint64)(unsafe.Pointer(at)); *slot == uint64(pcs[0]) {
			*slot = word
			break
		}
	}
	then()
}

//go:noinline
func ping(out, in chan int) {
	for {
		out <- 1
		<-in
	}
}

//go:noinline
func pong(in, out chan int) {
	for {
		<-in
		out <- 1
	}
}

//go:noinline
func sorter() {
	for {
		values := make([]int, 100)
		sort.Slice(values, func(i, j int) bool { runtime.Gosched(); return i*7%11 < j })
	}
}

//go:noinline
func grower() {
	for done := make(chan int); ; <-done {
		go func() { descend(200, runtime.Gosched); done <- 1 }()
	}
}

//go:noinline
func recoverer() {
	for {
		func() {
			defer func() { recover(); runtime.Gosched() }()
			*(*int)(nil) = 1
		}()
	}
}

func ready() { os.Stdout.WriteString("ready\n") }
func sleep() { time.Sleep(time.Hour) }

//go:wasmexport library_crash
func libraryCrash() { serve(crash) }

//go:wasmexport library_block
func libraryBlock() { go receive(make(chan int)); settle() }

func main() {
	switch os.Args[1] {
	case "block":
		blockMany()
		text := make([]byte, 1<<20)
		os.Stdout.Write(text[:runtime.Stack(text, true)])
		ready()
		sleep()
	case "crowd":
		count, _ := strconv.Atoi(os.Args[2])
		never := make(chan int)
		for range count {
			go receive(never)
		}
		go descend(2000, forever)
		settle()
		serve(func() { ready(); spin() })
	case "switch":
		there, back := make(chan int), make(chan int)
		go ping(there, back)
		go pong(there, back)
		go sorter()
		go grower()
		go recoverer()
		ready()
		sleep()
	case "spoil":
		word, _ := strconv.ParseUint(os.Args[2], 0, 64)
		serve(func() { spoil(word, func() { afterYield(crash) }) })
	case "deep":
		descend(5000, func() { afterYield(crash) })
	default:
		serve(map[string]func(){"spin": spin, "crash": crash, "allocate": allocate,
			"sleep": sleep}[os.Args[1]])
	}
}
