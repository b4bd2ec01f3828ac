package kafka

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"
)

func TestPackedBytesArePythons(t *testing.T) {
	for text, want := range map[string]string{
		`{"fw": 5020, "timestamp": 1700000000}`:             "82 a2 6677 cd 139c a9 74696d657374616d70 ce 6553f100",
		`[12.0, 1e2, -0.5]`:                                 "93 cb 4028000000000000 cb 4059000000000000 cb bfe0000000000000",
		`[0, -0, 127, 128, 256, 65536, 4294967296]`:         "97 00 00 7f cc80 cd0100 ce00010000 cf0000000100000000",
		`[-1, -32, -33, -129, 18446744073709551615]`:        "95 ff e0 d0df d1ff7f cfffffffffffffffff",
		`{"b": [], "a": {}, "\u00e9\"": [true,false,null]}`: "83 a162 90 a161 80 a3c3a922 93 c3 c2 c0",
		`[[` + strings.Repeat("1,", 15) + `1], 2]`:          "92 dc0010" + strings.Repeat("01", 16) + "02",
		`"` + strings.Repeat("a", 32) + `"`:                 "d920" + strings.Repeat("61", 32),
	} {
		got, err := new(packer).pack([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, strings.ReplaceAll(want, " ", ""), hex.EncodeToString(got), text)
	}
	_, err := new(packer).pack([]byte("[18446744073709551616]"))
	assert.ErrorContains(t, err, "does not fit")
}

// plainPack packs the decoder's next value by way of encoding/json.
func plainPack(d *json.Decoder, out []byte) []byte {
	switch token, _ := d.Token(); token := token.(type) {
	case json.Delim:
		var items []byte
		var n uint32
		for ; d.More(); n++ {
			items = plainPack(d, items)
		}
		if end, _ := d.Token(); end == json.Delim('}') {
			return append(msgp.AppendMapHeader(out, n/2), items...)
		}
		return append(msgp.AppendArrayHeader(out, n), items...)
	case json.Number:
		if n, err := strconv.ParseUint(string(token), 10, 64); err == nil {
			return msgp.AppendUint64(out, n)
		}
		if n, err := token.Int64(); err == nil {
			return msgp.AppendInt64(out, n)
		}
		f, _ := token.Float64()
		return msgp.AppendFloat64(out, f)
	default:
		out, _ = msgp.AppendIntf(out, token)
		return out
	}
}

func comparePackers(t *testing.T, text string) {
	got, err := new(packer).pack([]byte(text))
	if !json.Valid([]byte(text)) || !utf8.ValidString(text) || err != nil && strings.Contains(err.Error(), "does not fit") {
		return
	}
	require.NoError(t, err)
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	require.Equal(t, plainPack(d, nil), got, text)
}

func TestDecimalsRoundAsParseFloatDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		comparePackers(t, fmt.Sprintf("%d.%03d", random.Uint64()>>(30+random.IntN(34)), random.Uint64()>>(30+random.IntN(34))))
	}
}

func FuzzPack(f *testing.F) {
	f.Add(`{"a": [1, -2, 3.25, 1E-3, true, null, "x\n\ud83d\ude00"], "b": {"c": {}}}`)
	f.Add(`{` + strings.Repeat(`"k": [0.1],`, 20) + `"z": "\ud83d\u0041"}`)
	f.Fuzz(comparePackers)
}
