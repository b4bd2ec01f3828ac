package addrs_test

import (
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestPrivateSQLAgreesOnBothSidesOfEveryBorder(t *testing.T) {
	var values, want []string
	for _, block := range slices.Concat(addrs.Private, addrs.Exceptions) {
		first := block.Addr()
		number := new(big.Int).SetBytes(first.AsSlice())
		for bit := range first.BitLen() - block.Bits() {
			number.SetBit(number, bit, 1)
		}
		last, _ := netip.AddrFromSlice(number.FillBytes(first.AsSlice()))
		for _, addr := range []netip.Addr{first.Prev(), first, last, last.Next()} {
			values, want = append(values, sqltext.Addr(addr)), append(want, fmt.Sprint(netip.AddrFrom16(addr.As16()), addrs.IsPrivate(addr)))
		}
	}
	assert.Equal(t, want, storetest.Rows(t, storetest.Open(t),
		"SELECT arrayJoin(["+strings.Join(values, ", ")+"]) AS a, toBool("+addrs.PrivateSQL("a")+")"))
}
