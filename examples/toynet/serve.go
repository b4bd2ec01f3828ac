package toynet

import (
	"context"
	"errors"
	"os"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store/local"
)

// Serve starts a fake Iris that holds the measurements, calls use, and stops the fake. The fake keeps
// its data in a temporary embedded ClickHouse, which is installed if necessary. The callback also gets
// that engine's DSN.
func Serve(ctx context.Context, measurements []iristest.Measurement, use func(fake *iristest.Server, dsn string) error) (err error) {
	if err := local.Install(ctx, os.Stderr); err != nil {
		return err
	}
	engine, err := local.Start(ctx, local.Temporary)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()
	fake, err := iristest.Start(ctx, engine.DSN(), iristest.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fake.Close()) }()
	quietly := mpat.WithProgress(ctx, mpat.ProgressOptions{Report: func(mpat.Progress) {}}) // hide the progress of filling the fake
	for _, m := range measurements {
		if _, err := fake.Add(quietly, m); err != nil {
			return err
		}
	}
	return use(fake, engine.DSN())
}
