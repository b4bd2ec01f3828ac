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
	"net/url"

	"github.com/klauspost/compress/gzip"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/web"
)

var errDamaged = errors.New("the file is damaged")

// download saves a file at path. If it fails, path is unchanged.
func (c *Client) download(ctx context.Context, f File, path string) error {
	address, err := url.Parse(f.URL)
	if err != nil {
		return err
	}
	wantMD5, err := c.md5Of(ctx, f)
	if err != nil {
		return err
	}
	// A download resumes by itself after a cut. This loop starts again when the content is wrong.
	policy := c.web.Policy(ctx, f.URL)
	policy.Permanent = func(err error) bool { return !errors.Is(err, errDamaged) && !errors.Is(err, web.ErrChanged) }
	if err := policy.Do(ctx, func() error { return c.downloadOnce(ctx, address, wantMD5, path) }); err != nil {
		return fmt.Errorf("downloading %s: %w", f.URL, explain(err))
	}
	return nil
}

func (c *Client) downloadOnce(ctx context.Context, address *url.URL, wantMD5, path string) error {
	out, err := files.Create(path)
	if err != nil {
		return err
	}
	defer func() { _ = out.Abort() }() // a temporary file that stays is removed by a later run
	content := c.web.Download(ctx, address)
	defer func() { _ = content.Close() }() // it was only read
	size, err := io.Copy(out, content)
	if err != nil {
		return err
	}
	if err := verify(io.NewSectionReader(out, 0, size), wantMD5); isLocal(err) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	mpat.Count(ctx, BytesDownloaded, size)
	return out.Commit()
}

// isLocal tells a fault of this machine, such as a full disk, from one of the archive or the network.
func isLocal(err error) bool {
	_, local := errors.AsType[*fs.PathError](err)
	return local
}

// verify checks gzip's own length and checksum, which reveal a truncation that HTTP did not
// report. It also checks the MD5 hash, unless wantMD5 is empty.
func verify(file io.Reader, wantMD5 string) error {
	hash := md5.New()
	content, err := gzip.NewReader(bufio.NewReaderSize(io.TeeReader(file, hash), 64<<10))
	if err == nil {
		_, err = io.Copy(io.Discard, content)
	}
	if got := hex.EncodeToString(hash.Sum(nil)); err == nil && wantMD5 != "" && got != wantMD5 {
		return fmt.Errorf("its MD5 hash is %s, but %s says %s", got, checksumFile, wantMD5)
	}
	return err
}
