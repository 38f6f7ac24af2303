// Panics, or with an argument traps, after its goroutine has been suspended once.
package main

import (
	"os"
	"time"
	"unsafe"
)

//go:noinline
func inner(list []int, index int) int {
	time.Sleep(time.Millisecond)
	if len(os.Args) > 1 {
		return *(*int)(unsafe.Pointer(uintptr(0xfffffff0)))
	}
	return list[index]
}

//go:noinline
func outer() { println(inner([]int{1}, 3)) }

func main() { outer() }
