package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/web"
)

const maxPage = 32 << 20 // bytes; a month of 300 monitors' files takes 2 MB

// A folder is what a web server lists at a URL.
type folder struct {
	url   *url.URL
	names []string // sorted; those of folders end in a slash
}

func (f folder) has(name string) bool { return slices.Contains(f.names, name) }

func (c *Client) list(ctx context.Context, address *url.URL) (folder, error) {
	f := folder{url: address}
	err := c.web.Retry(ctx, func() error {
		page, final, err := c.readPage(ctx, address)
		if err != nil {
			return err
		}
		if f.names, err = parseListing(page, final); err != nil {
			return fmt.Errorf("reading %s: %w", address, err)
		}
		return nil
	})
	return f, err
}

// listFirst tries each path under each base, and lists the first folder that exists. The archive's hosts differ in layout.
func (c *Client) listFirst(ctx context.Context, bases []*url.URL, paths ...string) (folder, error) {
	var refusals []error
	for _, base := range bases {
		for _, path := range paths {
			f, err := c.list(ctx, base.JoinPath(path))
			if !isMissing(err) {
				return f, err
			}
			refusals = append(refusals, err)
		}
	}
	return folder{}, fmt.Errorf("the endpoint has none of the archive's folders:\n%w", errors.Join(refusals...))
}

// readPage returns a small file, and its URL after any redirects.
func (c *Client) readPage(ctx context.Context, address *url.URL) ([]byte, *url.URL, error) {
	response, err := c.web.Get(ctx, address)
	if err != nil {
		return nil, nil, explain(err)
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	page, err := io.ReadAll(io.LimitReader(response.Body, maxPage+1))
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("reading %s: %w", address, err)
	case len(page) > maxPage:
		return nil, nil, retry.Permanent(fmt.Errorf("%s is over the limit of %d MiB", address, maxPage>>20))
	}
	return page, response.Request.URL, nil
}

var (
	plainName = regexp.MustCompile(`^\w[\w.-]{0,200}/?$`)
	// emptyListing tells an empty folder, as common web servers show it, from an error page with the status 200.
	emptyListing = regexp.MustCompile(`Index of /|Parent Directory|Directory listing|<pre>\s*</pre>|href="\.\./"`)
)

// parseListing returns the plain names that a page links to in its own folder. That leaves
// out the sorting links, the parent, and whatever a README on the page points to elsewhere.
func parseListing(page []byte, address *url.URL) (names []string, _ error) {
	unclosed := false
	for tokens := html.NewTokenizer(bytes.NewReader(page)); tokens.Next() != html.ErrorToken; {
		token := tokens.Token()
		switch {
		case token.Type == html.TextToken:
		case token.Data == "html" || token.Data == "body":
			unclosed = token.Type == html.StartTagToken
		case token.Data == "a":
			for _, attribute := range token.Attr {
				if name, ok := nameIn(address, attribute.Val); ok && attribute.Key == "href" {
					names = append(names, name)
				}
			}
		}
	}
	switch {
	case unclosed || len(page) == 0: // a proxy can make a cut look like a clean end
		return nil, errors.New("the listing is truncated")
	case len(names) == 0 && !emptyListing.Match(page):
		return nil, fmt.Errorf("the page is not a folder listing: %s", web.Excerpt(page[:min(len(page), 200)]))
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func nameIn(folder *url.URL, href string) (string, bool) {
	link, err := folder.Parse(href)
	if err != nil || link.Host != folder.Host || link.RawQuery != "" || strings.Contains(href, "..") {
		return "", false
	}
	name, inside := strings.CutPrefix(link.Path, folder.Path)
	return name, inside && plainName.MatchString(name)
}
