package archive

import (
	"context"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"
)

const checksumFile = "md5.md5"

// checksums holds the MD5 hashes of one folder's files. They are read when its first file is downloaded.
type checksums struct {
	url    *url.URL
	mu     sync.Mutex
	byName map[string]string // nil until read
}

func checksumsOf(f folder) *checksums {
	if !f.has(checksumFile) {
		return nil
	}
	return &checksums{url: f.url.JoinPath(checksumFile)}
}

// md5Of returns a file's MD5 hash in hex, or "" if the archive gives none.
func (c *Client) md5Of(ctx context.Context, f File) (string, error) {
	sums := f.checksums
	if sums == nil {
		return "", nil
	}
	sums.mu.Lock()
	defer sums.mu.Unlock()
	if sums.byName == nil {
		var page []byte
		err := c.web.Retry(ctx, func() (err error) {
			page, _, err = c.readPage(ctx, sums.url)
			return err
		})
		if err != nil && !isMissing(err) {
			return "", err
		}
		sums.byName = parseChecksums(string(page))
	}
	return sums.byName[f.Name], nil
}

var md5Pattern = regexp.MustCompile(`^[[:xdigit:]]{32}$`)

// parseChecksums reads lines of a name and a hash, in either order.
func parseChecksums(page string) map[string]string {
	byName := map[string]string{}
	for line := range strings.Lines(page) {
		if fields := strings.Fields(line); len(fields) == 2 {
			for i, field := range fields {
				if md5Pattern.MatchString(field) {
					byName[path.Base(strings.TrimPrefix(fields[1-i], "*"))] = strings.ToLower(field) // md5sum marks binary files with *
				}
			}
		}
	}
	return byName
}
