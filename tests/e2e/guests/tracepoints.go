// Each byte of its input is one order, which three goroutines then ship at overlapping times.
package main

import (
	"fmt"
	"os"
	"sync"
	"time"
)

var sink uint64

//go:noinline
func traceOrder(site string, id int64, customer string, price float64) {
	for site == "" {
		sink = 0x746170766d7470
	}
}

//go:noinline
func wait() { time.Sleep(3 * time.Millisecond) }

//go:noinline
func ship() { wait(); wait() }

func main() {
	fmt.Println("ready")
	for id := int64(1); ; id++ {
		if count, _ := os.Stdin.Read(make([]byte, 1)); count == 0 {
			return
		}
		customer := []string{"grace", "ada"}[id%2]
		traceOrder("tapvm_tracepoint:shop:order\x00i:id\x00t:customer\x00f:price\x00\x00",
			id, customer, float64(id)*1.25)
		var group sync.WaitGroup
		for i := 0; i < 3; i++ {
			group.Add(1)
			go func() { ship(); group.Done() }()
			time.Sleep(time.Millisecond)
		}
		group.Wait()
		fmt.Println("ready")
	}
}
