package addrs

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIsPrivate(t *testing.T) {
	for want, list := range map[bool]string{
		true: `0.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 169.254.1.1 172.31.0.1 192.0.0.8 192.0.2.1
			192.168.0.1 198.19.0.1 198.51.100.7 203.0.113.9 241.0.0.1 255.255.255.255 ::ffff:10.0.0.1 :: ::1
			64:ff9b:1::1 100::1 2001::1 2001:1::3 2001:db8::1 2002::1 3fff::1 fd00::1 fe80::1%eth0`,
		false: `8.8.8.8 100.63.255.255 100.128.0.0 172.32.0.0 192.0.0.9 192.0.0.10 192.0.1.1 224.0.0.1 ::ffff:8.8.8.8
			64:ff9b::1 2001:1::1 2001:3::1 2001:4:112::1 2001:20::1 2001:200::1 2a00:1450::1 ff02::1`,
	} {
		for text := range strings.FieldsSeq(list) {
			assert.Equal(t, want, IsPrivate(netip.MustParseAddr(text)), text)
		}
	}
	assert.True(t, IsPrivate(netip.Addr{}))
}
