package ark_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/internal/testenv"
)

func textFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func readText(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

const (
	// The cells have space around their text, and a name has a star.
	monitorRows = `<tr><td> <a href="#">ams-nl</a> ★
		</td><td>2008-01-01</td><td>Amsterdam </td><td>NL</td><td>&nbsp;1103</td><td>SURF &amp; "Co", Inc.</td><td>unused</td></tr>
		<tr><td>★zrh2-ch</td><td></td><td>Zürich</td><td>CH</td><td>20130_54728</td><td>Two
		lines<script>ignored()</script></td></tr>`
	monitorCSV = "name,activation,city,cc,asn,org\n" +
		`ams-nl,2008-01-01,Amsterdam,NL,1103,"SURF & ""Co"", Inc."` + "\nzrh2-ch,,Zürich,CH,20130_54728,Two lines\n"
)

func TestMonitorListsInEveryForm(t *testing.T) {
	const headings = "<tr><td>Name<td>Activation<td>City<td>Country<td>AS Number<td>Organization</tr>"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(monitorCSV)
	require.NoError(t, err)
	for name, content := range map[string]string{
		"id on the table":    `<html><table><tr><td>menu</table><table id="list-monitors">` + monitorRows + "</table>",
		"id on the tbody":    `<table><tbody id="list-monitors">` + monitorRows + "</tbody></table>",
		"id on a div":        `<table><tr><td><div id="list-monitors"><table>` + monitorRows + "</table></div></table>",
		"tbody alone":        `<tbody id="list-monitors">` + monitorRows + "</tbody>",
		"no id":              "<table><tr><td>menu</table><table>" + monitorRows + "</table>",
		"th header":          `<table id="list-monitors">` + strings.ReplaceAll(headings, "td", "th") + monitorRows,
		"td header":          `<table id="list-monitors">` + headings + monitorRows,
		"CSV":                monitorCSV,
		"CSV with a total":   monitorCSV + "Total,,,,21233,\nGrand Total: 2\n",
		"table with a total": "<table>" + monitorRows + "<tfoot><tr><td>TOTAL<td><td><td><td>2<td>",
		"CSV with CR":        strings.ReplaceAll(monitorCSV, "\n", "\r"),
		"CSV in UTF-16":      utf16,
		"CSV from a spreadsheet": "\uFEFFArk monitors;;;;;\r\n\r\nASN;Name;Activation;City;CC;Org\r\n" +
			`1103; ams-nl ;2008-01-01;Amsterdam;NL;"SURF & ""Co"", Inc."` + "\r\n;;;;;\r\n20130_54728;zrh2-ch;;Zürich;CH;Two lines",
	} {
		t.Run(name, func(t *testing.T) {
			monitors, stats, err := ark.ReadMonitors(t.Context(), textFile(t, content))
			require.NoError(t, err)
			assert.Empty(t, stats.Counts)
			out := filepath.Join(t.TempDir(), "monitors.csv")
			require.NoError(t, ark.WriteMonitors(out, monitors))
			assert.Equal(t, monitorCSV, readText(t, out))
		})
	}
}

func TestOnlyTotalsAreTakenForTotals(t *testing.T) {
	monitors, _, err := ark.ReadMonitors(t.Context(), textFile(t, "org,name,asn\nTotal SA,sum-fr,1\nTotal,1,1\nTotal,,1\n"))
	require.NoError(t, err)
	assert.Equal(t, []ark.Monitor{{Name: "sum-fr", ASN: "1", Organization: "Total SA"}}, monitors)
}

func TestFormattedASNumbers(t *testing.T) {
	read := func(asn string) (ark.FakeIPs, error) {
		return ark.ReadFakeIPs(textFile(t, "name;asn;ip\na-nl;"+asn+";0\n"))
	}
	for asn, want := range map[string]string{"1103.0": "1103", "1103,00": "1103", "20130_54728": "20130_54728", "1100": "1100"} {
		fakes, err := read(asn)
		require.NoError(t, err)
		assert.Equal(t, want, fakes[0].ASN)
	}
	for _, asn := range []string{"1,103", "20.000", "1\u00a0103", "1,103.00", "1.97E+05"} {
		_, err := read(asn)
		assert.ErrorContains(t, err, "line 2: the AS number is", asn)
	}
}

func TestAPrefixFileIsNotTakenForTheOutput(t *testing.T) {
	path := filepath.Join(t.TempDir(), "routeviews-rv6.pfx2as.gz")
	require.ErrorContains(t, ark.WriteFakeIPs(path, nil), "the output is plain CSV")
	assert.NoFileExists(t, path)
}

func TestShortRowsAreReported(t *testing.T) {
	monitors, stats, err := ark.ReadMonitors(t.Context(), textFile(t, `<table id="list-monitors"><tr><td>cut-zz<td>2020`+monitorRows))
	require.NoError(t, err)
	assert.Len(t, monitors, 2)
	assert.Equal(t, map[string]int64{"short table rows skipped": 1}, stats.Counts)
}

func TestCAIDAsMonitorList(t *testing.T) {
	monitors, _, err := ark.ReadMonitors(t.Context(), testenv.Shared(t, "data/monitors/ark-monitors-20160322.txt"))
	require.NoError(t, err)
	assert.Len(t, monitors, 142)
	assert.Contains(t, monitors, ark.Monitor{Name: "ams-nl", City: "Amsterdam", Country: "NL", ASN: "1103", Organization: "SURFnet"})
	for _, m := range monitors {
		assert.Len(t, m.Country, 2, m.Name)
		assert.NotEmpty(t, m.ASNs(), m.Name)
	}
}

func TestBadMonitorLists(t *testing.T) {
	for want, content := range map[string]string{
		"copy it from the browser's inspector":                    `<html><table id="list-monitors"></table>`,
		"no HTML table, and no header with the columns name, asn": "ams-nl,1103\n",
		`line 2: the AS number of ams-nl is "#N/A"`:               "name,asn\nams-nl,#N/A\n",
		"no monitors below the header":                            "name,asn\n",
		"fifth column holds no AS numbers":                        "<table><tr><td>ams-nl<td>1103<td>a<td>b<td>c<td>d",
		"ams-nl is listed twice, in table row 1 and table row 3":  "<table>" + monitorRows + monitorRows,
		"line 2 has 3 cells, but the header has 2":                "name,asn\nams-nl,1,103\n",
		"line 3 has no monitor name":                              "title\nname,asn\n,1103\n",
		"line 2: the text is not UTF-8":                           "name,asn,city\nzrh-ch,1,Z\xfcrich\n",
		`line 2: extraneous or missing " in quoted-field`:         "name,asn\nams-nl,\"1\nzrh-ch,2\n",
	} {
		path := textFile(t, content)
		_, _, err := ark.ReadMonitors(t.Context(), path)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, path)
	}
}

func TestFormulasStayText(t *testing.T) {
	monitors, path := []ark.Monitor{{Name: "a-nl", City: "-", Organization: "=1+1"}}, textFile(t, "")
	require.NoError(t, ark.WriteMonitors(path, monitors))
	assert.Contains(t, readText(t, path), "\na-nl,,-,,,'=1+1\n")
	again, _, err := ark.ReadMonitors(t.Context(), path)
	require.NoError(t, err)
	assert.Equal(t, monitors, again)
}

func TestAWordForNoASNumberStaysOutOfResults(t *testing.T) {
	fakes, err := ark.ReadFakeIPs(textFile(t, "name,asn,ip\na-nl,unknown,0\n"))
	require.NoError(t, err)
	assert.Equal(t, ark.FakeIPs{{Monitor: "a-nl"}}, fakes)
}

func TestFakeIPFiles(t *testing.T) {
	v4, v6 := netip.MustParseAddr("145.100.0.1"), netip.MustParseAddr("2001:610::1")
	for content, want := range map[string]ark.FakeIPs{
		// AS numbers stay text beside an empty one.
		"name,asn,ip\na-nl,1103,145.100.0.1\nb-nl,,0\n": {{Monitor: "a-nl", ASN: "1103", IPv4: v4}, {Monitor: "b-nl"}},
		// No monitor has an address.
		"name,asn,ip\na-nl,1103,0\n":                                     {{Monitor: "a-nl", ASN: "1103"}},
		"name,asn,ip,ipv6\na-nl,1,0,2001:610::1\nb-nl,2,145.100.0.1,0\n": {{Monitor: "a-nl", ASN: "1", IPv6: v6}, {Monitor: "b-nl", ASN: "2", IPv4: v4}},
	} {
		path := textFile(t, content)
		fakes, err := ark.ReadFakeIPs(path)
		require.NoError(t, err)
		assert.Equal(t, want, fakes)
		found, _ := fakes.Lookup("A-NL")
		assert.Equal(t, want[0], found)
		require.NoError(t, ark.WriteFakeIPs(path, fakes))
		assert.Equal(t, content, readText(t, path))
	}
	for want, content := range map[string]string{
		"monitor a-nl is listed twice, in line 2 and line 3": "name,asn,ip\na-nl,1,0\na-nl,1,0\n",
		`line 2: "145.100.0" is not an IP address`:           "name,asn,ip\na-nl,1,145.100.0\n",
		"line 2: 1.1.1.1 and 1.1.1.2 are of the same family": "name,asn,ip,ipv6\na-nl,1,1.1.1.1,1.1.1.2\n",
		`line 2: the AS number of a-nl is "#N/A"`:            "name,asn,ip\na-nl,#N/A,4.0.0.1\n",
		`line 2: the AS number of a-nl is "#REF!"`:           "name,asn,ip\na-nl,#REF!,0\n",
		`line 2: the AS number of a-nl is "NaN"`:             "name,asn,ip\na-nl,NaN,4.0.0.1\n",
		"no header with the columns name, asn, ip":           monitorCSV,
	} {
		_, err := ark.ReadFakeIPs(textFile(t, content))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzMonitorTables(f *testing.F) {
	for _, seed := range []string{monitorCSV, "<table>" + monitorRows, "name;asn;ip\na-nl;1;1.1.1.1", "# monitor|as_number\na-nl|1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		monitors, _ := ark.ParseMonitors(t.Context(), content)
		for _, m := range monitors {
			require.NotEmpty(t, m.Name)
		}
		fakes, _ := ark.ParseFakeIPs(content)
		for _, fake := range fakes {
			require.False(t, fake.Monitor == "" || fake.IPv4.Is6() || fake.IPv6.Is4())
		}
	})
}
