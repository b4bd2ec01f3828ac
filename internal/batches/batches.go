// Package batches has the loop that passes one source's batches on, usually to another source's emit.
package batches

import (
	"context"

	"github.com/mpat-go/mpat"
)

// Each calls use with each batch of a source. It returns the first error of either.
func Each[T any](ctx context.Context, source mpat.Source[T], use func([]T) error) error {
	for batch, err := range source.Batches(ctx) {
		if err == nil {
			err = use(batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
