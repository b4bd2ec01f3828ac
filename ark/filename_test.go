package ark_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/ark"
)

func TestParseFileName(t *testing.T) {
	day := func(year int, month time.Month, day int) time.Time {
		return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	}
	for path, want := range map[string]ark.FileName{
		"a.b/aal-dk.team-probing.c007146.20190103.warts.gz":   {Monitor: "aal-dk", Mode: ark.ProbeData, Cycle: 7146, Date: day(2019, 1, 3)},
		"daily.l7.t1.c000027.20070913.amw-us.warts":           {Monitor: "amw-us", Mode: ark.ProbeData, Cycle: 27, Date: day(2007, 9, 13)},
		"00021515.hourly.l7.t1.20071016-22.nrt-jp.warts.bz2":  {Monitor: "nrt-jp", Mode: ark.ProbeData, Date: day(2007, 10, 16)},
		"hlz2-nz.20151211.1449794700.warts.xz":                {Monitor: "hlz2-nz", Mode: ark.PrefixProbing, Date: day(2015, 12, 11)},
		"topo-v6.l8.20200101.1577836855.yxu-ca.copy.WARTS.GZ": {Monitor: "yxu-ca", Date: day(2020, 1, 1)},
	} {
		got, err := ark.ParseFileName(path)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for path, want := range map[string]string{
		"ams-nl.20151211.1449794700.json.gz":  "must end in .warts",
		"ams-nl.20151311.1449794700.warts.gz": "month out of range",
		"traces.warts.gz":                     "the monitor is taken from the file's name",
	} {
		_, err := ark.ParseFileName(path)
		assert.ErrorContains(t, err, path)
		assert.ErrorContains(t, err, want)
	}
}
