package mpat

import (
	"context"
	"errors"
	"fmt"
	"iter"
)

// ErrLargeGroup means that a group of [GroupConsecutive] has more items than its limit.
var ErrLargeGroup = errors.New("the group is too large")

// GroupConsecutive collects consecutive items with the same key into one slice, even across batches. A
// key that appears again after a different key begins a new group, so sort the input to get one group
// for each key.
//
// A group is passed on when the next group begins. The last group is passed on when the input ends or
// a stop is requested. After an error the last group is dropped, as it may be incomplete.
//
// Each group is held in memory. A group of more than limit items ends the run with an [ErrLargeGroup]
// that names its key. A limit of 0 means no limit.
func GroupConsecutive[T any, K comparable](p Pipeline[T], key func(T) K, limit int) Pipeline[[]T] {
	return then(p, func(ctx context.Context, input func(context.Context) iter.Seq2[[]T, error], emit func([][]T) error) error {
		if limit < 0 {
			return fmt.Errorf("group limit %d is negative", limit)
		}
		var (
			open    []T // the group that the next item may still join
			openKey K
		)
		for batch, err := range input(ctx) {
			if err != nil {
				return err
			}
			var closed [][]T
			for i, item := range batch {
				switch k := key(item); {
				case open == nil || k != openKey:
					if open != nil {
						closed = append(closed, open)
					}
					open, openKey = batch[i:i+1:i+1], k
				case len(open) == limit:
					return fmt.Errorf("%w: more than %d items have the key %v", ErrLargeGroup, limit, k)
				case len(open) <= i: // the group began in this batch, so it needs no copy
					open = batch[i-len(open) : i+1 : i+1]
				default:
					open = append(open, item)
				}
			}
			if err := emit(closed); err != nil {
				return err
			}
		}
		if open == nil {
			return nil
		}
		return emit([][]T{open})
	})
}
