// Package version says which mpat a program was built with.
package version

import (
	"runtime/debug"
	"strings"
	"sync"
)

const modulePath = "github.com/mpat-go/mpat"

// Module is mpat's version, such as v0.2.0, also in a program of another module.
// It is "(devel)" if the build recorded no version, as with go run and go test.
var Module = sync.OnceValue(func() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == modulePath && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
})

// WithCommit returns [Module], followed by mpat's commit if the build recorded one that the version
// does not already contain. It is for display only: tables and journals store Module.
func WithCommit() string {
	build, _ := debug.ReadBuildInfo()
	return withCommit(Module(), build)
}

func withCommit(version string, build *debug.BuildInfo) string {
	if build == nil || build.Main.Path != modulePath { // another module's commit says nothing about mpat
		return version
	}
	settings := map[string]string{}
	for _, s := range build.Settings {
		settings[s.Key] = s.Value
	}
	commit := settings["vcs.revision"]
	commit = commit[:min(len(commit), 12)] // as long as in a pseudo-version
	if commit == "" || strings.Contains(version, commit) {
		return version
	}
	if settings["vcs.modified"] == "true" {
		commit += " with changes"
	}
	return version + " at commit " + commit
}
