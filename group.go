package mpat

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
)

// errPanicked stands in for the result of a goroutine until it has one.
var errPanicked = errors.New("a stage panicked")

// A group is a set of goroutines whose first panic is raised again by wait.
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
