package iristest

import (
	"context"
	"io"

	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/replycsv"
	"github.com/mpat-go/mpat/iris"
)

// CSV is a table of the replies in a file, which may be compressed. Its header
// names the 17 stored columns of Iris, or the 9 of the lite layout, in any order.
// Times are Unix seconds, or year-first dates in UTC unless they name a zone.
// A line may have 64 KiB.
func CSV(path string) Data {
	return Rows(files.Source([]string{path}, func(_ context.Context, _ string, content io.Reader, add func(iris.Result, int) error) error {
		return replycsv.Read(content, func(row *replycsv.Row) error { return add(row.Reply, 0) })
	}))
}
