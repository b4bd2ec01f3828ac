package lookup

import "testing"

// FillTriesAs makes the server fill tries as another account than "default". Tests need it to simulate a default
// account with a password, which the embedded engine cannot have.
func FillTriesAs(tb testing.TB, user string) {
	was := trieUser
	trieUser = user
	tb.Cleanup(func() { trieUser = was })
}
