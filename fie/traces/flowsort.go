package traces

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/jsonread"
	"github.com/mpat-go/mpat/internal/replycsv"
)

// sortMemory is how many bytes of rows a flowSorter holds in memory. Tests lower it.
var sortMemory = 16 << 20

const (
	bucketBits        = 6 // bits of a flow's hash that choose its bucket at each level
	bucketBlockSize   = 64 << 10
	maxCSVFlowReplies = jsonread.MaxEntries
)

var errLargeFlow = fmt.Errorf("a flow is over the limit of %d replies", maxCSVFlowReplies)

// A flowSorter groups rows by flow, in bounded memory. When the rows outgrow memory, it spills them
// into temporary files, called buckets, by the hash of their flow. Each bucket is then sorted in the
// same way. Flows come out in the order of their hashes.
type flowSorter struct {
	level   int // how many times these rows have been spilled already
	packed  []byte
	starts  []uint32  // the offset of each row in packed
	buckets []*bucket // nil until the rows outgrow memory
	row     packedRow
}

// A bucket is a temporary file of packed rows.
type bucket struct {
	file *os.File
	out  *s2.Writer
}

func (s *flowSorter) add(row *replycsv.Row) error {
	s.row = pack(s.row[:0], row)
	return s.addPacked(s.row)
}

func (s *flowSorter) addPacked(row packedRow) error {
	if s.buckets != nil {
		return s.spill(row)
	}
	s.starts, s.packed = append(s.starts, uint32(len(s.packed))), append(s.packed, row...)
	if len(s.packed) <= sortMemory {
		return nil
	}
	if (s.level+1)*bucketBits > 64 { // all these rows have the same hash
		return errLargeFlow
	}
	s.buckets = make([]*bucket, 1<<bucketBits)
	for _, start := range s.starts {
		if err := s.spill(rowAt(s.packed, start)); err != nil {
			return err
		}
	}
	s.packed, s.starts = nil, nil
	return nil
}

func (s *flowSorter) spill(row packedRow) error {
	into := &s.buckets[row.hash()<<(s.level*bucketBits)>>(64-bucketBits)]
	if *into == nil {
		file, err := files.CreateScratch("", ".mpat-flows.*.tmp")
		if err != nil {
			return sortFault(err)
		}
		*into = &bucket{file, s2.NewWriter(file, s2.WriterBlockSize(bucketBlockSize), s2.WriterConcurrency(1))}
	}
	_, err := (*into).out.Write(row)
	return sortFault(err)
}

func sortFault(err error) error {
	if err == nil {
		return nil
	}
	// The error is not wrapped. It names a temporary file, so files.Named would assume that it already
	// names the input, and would not add the input's name.
	return errors.New("sorting its rows in the temporary folder: " + err.Error())
}

// drain calls use with each flow. The next call overwrites the replies.
func (s *flowSorter) drain(ctx context.Context, use func(flow Reply, replies []Reply) error) error {
	for i, bucket := range s.buckets {
		if bucket == nil {
			continue
		}
		smaller := flowSorter{level: s.level + 1, packed: s.packed[:0], starts: s.starts[:0]}
		err := bucket.readInto(ctx, &smaller)
		files.RemoveScratch(bucket.file)
		if s.buckets[i] = nil; err == nil {
			err = smaller.drain(ctx, use)
		}
		if smaller.close(); err != nil {
			return err
		}
		s.packed, s.starts = smaller.packed[:0], smaller.starts[:0] // the next bucket reuses the buffers
	}
	slices.SortFunc(s.starts, func(i, j uint32) int { return bytes.Compare(rowAt(s.packed, i).key(), rowAt(s.packed, j).key()) })
	var replies []Reply
	for i, start := range s.starts {
		row := rowAt(s.packed, start)
		if replies = append(replies, row.reply()); len(replies) > maxCSVFlowReplies {
			return errLargeFlow
		}
		if i+1 < len(s.starts) && bytes.Equal(row.key(), rowAt(s.packed, s.starts[i+1]).key()) {
			continue
		}
		if err := use(row.flow(), replies); err != nil {
			return err
		}
		replies = replies[:0]
	}
	return nil
}

func (s *flowSorter) close() {
	for _, bucket := range s.buckets {
		if bucket != nil {
			files.RemoveScratch(bucket.file)
		}
	}
}

func (s *bucket) readInto(ctx context.Context, sorter *flowSorter) error {
	if err := s.out.Close(); err != nil {
		return sortFault(err)
	}
	in := bufio.NewReader(s2.NewReader(io.NewSectionReader(s.file, 0, math.MaxInt64), s2.ReaderMaxBlockSize(bucketBlockSize)))
	for row := packedRow(nil); ctx.Err() == nil; {
		head, err := in.Peek(keyStart)
		if len(head) == 0 && err == io.EOF {
			return nil
		} else if err != nil {
			return sortFault(err)
		}
		row = slices.Grow(row[:0], packedRow(head).size())[:packedRow(head).size()]
		if _, err := io.ReadFull(in, row); err != nil {
			return sortFault(err)
		}
		if err := sorter.addPacked(row); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
