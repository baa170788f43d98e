// Spins in a goroutine, inside an inlined call.
package main

import "fmt"

var sink int

func foldedIn(n int) int { return n*n%7 + n/3%11 }

//go:noinline
func grind() {
	for i := 0; i < 1000000; i++ {
		sink += foldedIn(i)
	}
}

func main() {
	go func() {
		for {
			grind()
		}
	}()
	fmt.Println("done")
	select {}
}
