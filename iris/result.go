package iris

import (
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
)

// A Result is one reply to a probe: a row of a results table.
type Result = fie.Reply

// LiteCodec writes tables of the layout [schema.ResultsLite]. It reads tables of that layout
// and of [schema.Results].
var LiteCodec = fie.ReplyCodec(schema.ResultsLite())

// Codec writes and reads tables of the layout [schema.Results].
var Codec = fie.ReplyCodec(schema.Results())
