package lookup

import "testing"

// FillTriesAs stands in for a server whose account "default" is like the given one.
// The embedded engine cannot give that account a password.
func FillTriesAs(tb testing.TB, user string) {
	was := trieUser
	trieUser = user
	tb.Cleanup(func() { trieUser = was })
}
