package iris

import "time"

// AssumeSlowLink makes the client ask for HTTP compression from its first chunk.
func (c *Client) AssumeSlowLink() {
	c.link.observe(time.Hour, 0)
	c.link.observe(time.Hour, 0)
}

// SetLinkClock replaces the clock with which the client times its chunks.
func (c *Client) SetLinkClock(now func() time.Time) { c.link.now = now }
