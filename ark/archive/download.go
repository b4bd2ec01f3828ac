package archive

import (
	"bufio"
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/retry"
)

var errDamaged = errors.New("the file is damaged")

// A download fills a temporary file, over as many attempts as that takes.
type download struct {
	*Client
	address string
	md5     string // empty if unknown
	out     *os.File
	size    int64  // of out
	etag    string // of the version that out is the start of
}

// download gives path the file's content, or leaves it as it was.
func (c *Client) download(ctx context.Context, f File, path string) (err error) {
	d := download{Client: c, address: f.URL}
	if d.md5, err = c.md5Of(ctx, f); err != nil {
		return err
	}
	pending, err := files.Create(path)
	if err != nil {
		return err
	}
	defer func() { _ = pending.Abort() }() // a temporary file that stays is removed by a later run
	d.out = pending.File
	err = c.retry(ctx, func() error {
		err := d.receive(ctx)
		if err == nil {
			if err = d.verify(); err != nil {
				d.size, err = 0, fmt.Errorf("%s: %w: %w", f.URL, errDamaged, err)
			}
		}
		if isLocal(err) {
			return retry.Permanent(err)
		}
		return err
	})
	if err != nil {
		return err
	}
	mpat.Count(ctx, BytesDownloaded, d.size)
	return pending.Commit()
}

// isLocal tells a fault of this machine, such as a full disk, from one of the archive or the network.
func isLocal(err error) bool {
	_, local := errors.AsType[*fs.PathError](err)
	return local
}

// receive asks for what an earlier attempt left missing. A server that does not do
// ranges, or whose file has changed, sends all of it.
func (d *download) receive(ctx context.Context) error {
	// Some servers label a .gz file as compressed for transport, and net/http would then unpack it.
	header := http.Header{"Accept-Encoding": {"identity"}}
	if d.size > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", d.size))
		if strings.HasPrefix(d.etag, `"`) {
			header.Set("If-Range", d.etag)
		}
	}
	response, err := d.get(ctx, d.address, header)
	if d.size > 0 && statusOf(err) == http.StatusRequestedRangeNotSatisfiable {
		return nil // the cut came after the last byte, as verify will confirm
	}
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	// A wrong range needs no check here, since it breaks gzip's checksum.
	if response.StatusCode != http.StatusPartialContent {
		d.size, d.etag = 0, response.Header.Get("ETag")
	}
	if err := d.out.Truncate(d.size); err != nil {
		return err
	}
	n, err := io.Copy(io.NewOffsetWriter(d.out, d.size), response.Body)
	if d.size += n; err != nil {
		return fmt.Errorf("downloading %s: %w", d.address, err)
	}
	return nil
}

// verify relies on gzip's own length and checksum, which also show a cut that HTTP does not.
func (d *download) verify() error {
	hash := md5.New()
	content, err := gzip.NewReader(bufio.NewReaderSize(io.TeeReader(io.NewSectionReader(d.out, 0, d.size), hash), 64<<10))
	if err == nil {
		_, err = io.Copy(io.Discard, content)
	}
	if got := hex.EncodeToString(hash.Sum(nil)); err == nil && d.md5 != "" && got != d.md5 {
		return fmt.Errorf("its MD5 hash is %s, but %s says %s", got, checksumFile, d.md5)
	}
	return err
}
