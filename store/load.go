package store

import (
	"context"

	"github.com/mpat-go/mpat"
)

// An Input is one of the sources of a [Codec.Load], such as a file or a service's answer.
type Input[T any] struct {
	// Rows is read at most once. If the layout has a sequence, each input numbers
	// its rows on its own, in ascending order.
	Rows mpat.Source[T]
	// ID says what the input is, such as a file's name or a request. It may be empty.
	ID string
	// Version, if given, changes whenever the rows may have, as a file's size and time
	// do. An interrupted load then resumes without reading the finished inputs again.
	Version string
	// Where, if given, is called once Rows has ended. It returns an SQL condition for
	// the rows that are this input's. When an input of the same ID comes again with
	// other rows, they replace those. It is for layouts without a sequence.
	Where func() string
}

// Load writes the inputs' rows to a table, all or nothing. Unlike [Codec.Sink], it
// stores each trace or prefix once: one that comes again, in this load or after an
// earlier one, is left out and counted.
func (c Codec[T]) Load(ctx context.Context, db *Store, dest Destination, inputs ...Input[T]) (mpat.Stats, error) {
	sequenceOf := c.sequence()
	return mpat.From(mpat.SourceFunc[T](func(ctx context.Context, emit func([]T) error) error {
		var next uint64
		for _, input := range inputs {
			shift := next
			for batch, err := range input.Rows.Batches(ctx) {
				for i := 0; sequenceOf != nil && i < len(batch); i++ {
					*sequenceOf(&batch[i]) += shift
					next = *sequenceOf(&batch[i]) + 1
				}
				if err == nil {
					err = emit(batch)
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	})).Run(ctx, c.Sink(db, dest))
}
