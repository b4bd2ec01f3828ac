package atlasapi

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/jsonread"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/ripe/atlas"
)

// batchSize is about how many bytes of an answer make a batch of results.
const batchSize = 256 << 10

var (
	errBrokeOff = errors.New("the answer broke off")
	errBlank    = errors.New("the answer is blank")
)

// decodeAnswer is a source of the results in an answer, decoded on all cores. When the
// consumer stops early, it calls hangUp to interrupt a blocked read of the body.
func (c *Client) decodeAnswer(body io.Reader, hangUp func()) mpat.Source[atlas.Result] {
	records := mpat.SourceFunc[jsonread.Record](func(ctx context.Context, emit func([]jsonread.Record) error) error {
		defer context.AfterFunc(ctx, hangUp)()
		return splitList(body, emit)
	})
	return mpat.Transform(mpat.From(records), c.decodeRecords, mpat.Workers(runtime.GOMAXPROCS(0)))
}

// splitList splits a JSON array into batches of undecoded results. It accepts only an array,
// because the closing bracket proves that the answer is complete.
func splitList(body io.Reader, emit func([]jsonread.Record) error) error {
	in := bufio.NewReaderSize(body, 64<<10)
	if err := findList(in); err != nil {
		return err
	}
	splitter := jsonread.NewSplitter(in, "result")
	var batch []jsonread.Record
	for size := 0; ; {
		record, err := splitter.Next()
		switch {
		case errors.Is(err, io.EOF):
			return emit(batch)
		case err != nil && len(record.JSON) > 0 && in.Buffered() > 0: // more data follows, so the answer did not break off: the result is over the size limit
			return retry.Permanent(err)
		case err != nil:
			return fmt.Errorf("%w: %w", errBrokeOff, err)
		}
		if batch, size = append(batch, record), size+len(record.JSON); size >= batchSize {
			if err := emit(batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
}

// findList reads up to the opening bracket.
func findList(in *bufio.Reader) error {
	for {
		switch c, err := in.ReadByte(); {
		case errors.Is(err, io.EOF):
			return errBlank
		case err != nil:
			return fmt.Errorf("%w: %w", errBrokeOff, err)
		case c == '[':
			return in.UnreadByte()
		case c > ' ':
			return errors.New("the answer is not a list of results")
		}
	}
}

func (c *Client) decodeRecords(ctx context.Context, records []jsonread.Record) ([]atlas.Result, error) {
	results := make([]atlas.Result, 0, len(records))
	for _, record := range records {
		var r atlas.Result
		err := r.UnmarshalJSON(record.JSON)
		switch other, skipped := errors.AsType[*atlas.NotTraceError](err); {
		case err == nil:
			results = append(results, r)
		case skipped:
			mpat.Count(ctx, other.Key, 1)
		case !json.Valid(record.JSON):
			return nil, fmt.Errorf("%w: %w", errBrokeOff, record.Locate(errors.New("it is not JSON")))
		case reasonIn(record.JSON) != "":
			return nil, fmt.Errorf("%w: %s", errBrokeOff, c.web.Excerpt(reasonIn(record.JSON)))
		default:
			return nil, retry.Permanent(record.Locate(err))
		}
	}
	return results, nil
}
