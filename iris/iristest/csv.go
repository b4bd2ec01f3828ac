package iristest

import (
	"context"
	"io"

	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/replycsv"
	"github.com/mpat-go/mpat/iris"
)

// CSV fills a table with the replies in a CSV file, which may be compressed. The header must
// name the 17 stored columns of Iris, or the 9 of the lite layout, in any order. A time is
// either Unix seconds or a date that starts with the year, in UTC unless it names a zone. A
// line may be up to 64 KiB long.
func CSV(path string) Data {
	return Rows(files.Source([]string{path}, func(_ context.Context, _ string, content io.Reader, add func(iris.Result, int) error) error {
		return replycsv.Read(content, func(row *replycsv.Row) error { return add(row.Reply, 0) })
	}))
}
