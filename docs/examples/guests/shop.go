// A shop's HTTP service for the tutorial. It has two slow paths and a deadlock.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
)

type Depot struct {
	sync.Mutex
	stock int
}

type Shop struct {
	depots map[string]*Depot
}

// Stands for a supplier, who has every tenth item only at the third try.
func askSupplier(item, try int) (price int, ok bool) {
	return 100 + item, item%10 != 0 || try == 3
}

func (s *Shop) Price(item int) int {
	for try := 1; ; try++ {
		if price, ok := askSupplier(item, try); ok {
			return price
		}
		time.Sleep(40 * time.Millisecond)
	}
}

func (s *Shop) Quote(w http.ResponseWriter, r *http.Request) {
	item, err := strconv.Atoi(r.PathValue("item"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	fmt.Fprintln(w, s.Price(item))
}

func (s *Shop) Move(w http.ResponseWriter, r *http.Request) {
	from, to := s.depots[r.PathValue("from")], s.depots[r.PathValue("to")]
	if from == nil || to == nil || from == to {
		http.NotFound(w, r)
		return
	}
	from.Lock()
	defer from.Unlock()
	time.Sleep(100 * time.Millisecond) // stands for booking a lorry
	to.Lock()
	defer to.Unlock()
	from.stock--
	to.stock++
	fmt.Fprintln(w, from.stock, to.stock)
}

// Orders counts a tenant's open orders, and looks each of them up by itself.
//
//go:noinline
func (s *Shop) Orders(tenant string) (found int) {
	for range map[string]int{"acme": 1, "globex": 30, "initech": 2}[tenant] {
		time.Sleep(time.Millisecond) // stands for a query
		found++
	}
	return found
}

func main() {
	// `tapvm run --listen` opens the socket. If it blocked, so would every goroutine.
	const socket = 3
	if err := syscall.SetNonblock(socket, true); err != nil {
		log.Fatal("run this with `tapvm run --listen ADDR:PORT`: ", err)
	}
	listener, err := net.FileListener(os.NewFile(socket, "listener"))
	if err != nil {
		log.Fatal(err)
	}
	shop := &Shop{depots: map[string]*Depot{"north": {stock: 100}, "south": {stock: 100}}}
	http.HandleFunc("/quote/{item}", shop.Quote)
	http.HandleFunc("/move/{from}/{to}", shop.Move)
	http.HandleFunc("/orders/{tenant}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, shop.Orders(r.PathValue("tenant")))
	})
	log.Fatal(http.Serve(listener, nil))
}
