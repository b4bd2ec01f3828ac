// Package version says which mpat a program was built with.
package version

import (
	"runtime/debug"
	"sync"
)

// Module is mpat's version, such as v0.2.0, also in a program of another module.
// It is "(devel)" if the build recorded no version, as with go run and go test.
var Module = sync.OnceValue(func() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/mpat-go/mpat" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
})
