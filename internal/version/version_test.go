package version

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheCommitIsShownOnce(t *testing.T) {
	build := &debug.BuildInfo{Main: debug.Module{Path: modulePath}}
	assert.Equal(t, "(devel)", withCommit("(devel)", build))
	build.Settings = []debug.BuildSetting{{Key: "vcs.revision", Value: "0123456789abcdef"}, {Key: "vcs.modified", Value: "true"}}
	assert.Equal(t, "(devel) at commit 0123456789ab with changes", withCommit("(devel)", build))
	const pseudo = "v0.0.0-20260601000000-0123456789ab+dirty"
	assert.Equal(t, pseudo, withCommit(pseudo, build))
	build.Main.Path = "example.org/study"
	assert.Equal(t, "v0.2.0", withCommit("v0.2.0", build))
}
