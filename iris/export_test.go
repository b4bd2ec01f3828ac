package iris

import "time"

// AssumeSlowLink makes the client ask for HTTP compression from its first chunk.
func (c *Client) AssumeSlowLink() {
	c.link.observe(time.Hour, 0)
	c.link.observe(time.Hour, 0)
}
