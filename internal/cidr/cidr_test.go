package cidr

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCanonicalAndLast(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.77/23":        "192.0.2.0/23 192.0.3.255",
		"192.0.2.77/32":        "192.0.2.77/32 192.0.2.77",
		"::ffff:192.0.2.1/120": "192.0.2.0/24 192.0.2.255",
		"::ffff:0.0.0.0/96":    "0.0.0.0/0 255.255.255.255",
		"::ffff:192.0.2.0/80":  "::/80 ::ffff:255.255.255.255",
		"2001:db8::1/127":      "2001:db8::/127 2001:db8::1",
	} {
		prefix := Canonical(netip.MustParsePrefix(text))
		assert.Equal(t, want, prefix.String()+" "+Last(prefix).String())
	}
}
