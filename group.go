package mpat

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
)

// errPanicked is the initial value of a goroutine's result. It remains only if the goroutine panics
// before it sets the real result.
var errPanicked = errors.New("a stage panicked")

// A group is a set of goroutines. If any of them panics, wait raises the first panic again in its
// caller, with the original stack.
type group struct {
	running  sync.WaitGroup
	once     sync.Once
	panicked error
}

func (g *group) spawn(work func()) {
	g.running.Go(func() {
		defer func() {
			if value := recover(); value != nil {
				g.once.Do(func() { g.panicked = fmt.Errorf("%v\n\n%s", value, debug.Stack()) })
			}
		}()
		work()
	})
}

func (g *group) wait() {
	g.running.Wait()
	if g.panicked != nil {
		panic(g.panicked)
	}
}
