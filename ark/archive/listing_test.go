package archive

import (
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var listed = &url.URL{Scheme: "https", Host: "archive.invalid", Path: "/ark/2020/"}

const oddListing = `<html><body><table><tr><th><a href="?C=M&amp;O=A">Last modified</a>
<a href="/ark/">Parent</a> <a href="../">up</a> <a href="../2020/back.gz">x</a> <a href="%2e%2e/out.gz">x</a> <a href="a%2fb.gz">x</a>
<a href="a%5cb.gz">x</a> <a href=".hidden.gz">x</a> <a href="-rf">x</a> <a href="query.gz?x=1">x</a> <a href="deep/er.gz">x</a> <a name="top">
<a href="https://other.invalid/ark/2020/other.gz">x</a> <a href="//other.invalid/ark/2020/other.gz">x</a> <a href="mailto:a@b">x</a>
<!-- <a href="comment.gz"> --> href="text.gz"
<A HREF=b.gz><img></A> <a href="b.gz">b..&gt;</a> <a href='./a.gz'>a</a> <a href="/ark/2020/01/">01/</a> <a href="c%2D1.gz">c</a>
</table></body></html>`

func TestOnlyPlainNamesInTheFolderAreTaken(t *testing.T) {
	names, err := parseListing([]byte(oddListing), listed)
	require.NoError(t, err)
	assert.Equal(t, []string{"01/", "a.gz", "b.gz", "c-1.gz"}, names)

	for length := range strings.Index(oddListing, "</body>") {
		_, err := parseListing([]byte(oddListing[:length]), listed)
		require.Error(t, err, "cut at %d", length)
	}
}

func TestChecksumLines(t *testing.T) {
	hash := strings.Repeat("0a", 16)
	assert.Equal(t, map[string]string{"a": hash, "b": hash, "c": hash, "d": hash},
		parseChecksums("# note\na "+hash+"\r\n"+strings.ToUpper(hash)+"  b\n"+hash+" *c\n"+hash+"  ./d\ne "+hash[:20]))
}

func TestEndpoints(t *testing.T) {
	for want, options := range map[string]Options{
		DefaultEndpoint + " " + defaultPrefixEndpoint:                {},
		restrictedEndpoint + " " + defaultPrefixEndpoint:             {Username: "a", Password: "b"},
		"http://m/datasets/topology/ark/ http://m/datasets/routing/": {Endpoint: "http://a:b@m?key=c"},
		"http://m/x/topology/ark/ http://m/x/routing/":               {Endpoint: "http://m/x/topology/ark"},
		"http://m/my%20ark/ http://tables/":                          {Endpoint: "http://m/my%20ark/", PrefixEndpoint: "http://tables"},
	} {
		client, err := NewClient(options)
		require.NoError(t, err)
		assert.Equal(t, want, client.traceBases[0].String()+" "+client.prefixBases[0].String())
	}
	for _, options := range []Options{{Endpoint: "ftp://a:secret@m"}, {PrefixEndpoint: "m"}, {Password: "secret"}, {Username: "a"}, {Attempts: -1}} {
		_, err := NewClient(options)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func FuzzParseListing(f *testing.F) {
	f.Add([]byte(oddListing))
	f.Fuzz(func(t *testing.T, page []byte) {
		names, _ := parseListing(page, listed)
		for _, name := range names {
			name = strings.TrimSuffix(name, "/")
			require.True(t, name == filepath.Base(name) && name[0] != '.', name)
		}
		for _, hash := range parseChecksums(string(page)) {
			require.Len(t, hash, 32)
		}
	})
}
