package asn

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParse(t *testing.T) {
	for _, text := range []string{"3356", " 3356 ", "AS3356", "as 3356", "Asn\u00a03356"} {
		number, ok := Parse(text)
		assert.True(t, ok, text)
		assert.EqualValues(t, 3356, number, text)
	}
	for _, text := range []string{"", "AS", "ASAS1", "-1", "+1", "1.5", "1,103", "1_2", "0x10", "4294967296", "#N/A"} {
		_, ok := Parse(text)
		assert.False(t, ok, text)
	}
}
