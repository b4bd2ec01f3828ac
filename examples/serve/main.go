// Serve keeps the embedded ClickHouse up for a notebook, Grafana or DuckDB, and prints its DSN.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
)

func main() {
	var options local.ServeOptions
	program := cli.New("serve", "", "Keep the embedded ClickHouse up for a notebook, Grafana or DuckDB, until Ctrl-C.\n"+
		"The first line of output is its DSN, which stays the same from run to run.")
	port := program.Uint16("port", 0, "`port` on 127.0.0.1; by default the previous run's port, or on the first run 18123 or the next free port")
	program.StringVar(&options.Database, "database", os.Getenv("MPAT_DATABASE"), "`database` in the DSN; default MPAT_DATABASE, else "+store.DefaultDatabase)
	program.BoolVar(&options.ReadOnly, "read-only", false, "do not let clients change any table")

	program.Main(func(ctx context.Context, _ []string) error {
		dir, err := local.DirFromEnv()
		if err != nil {
			return err
		}
		if err := local.Install(ctx, os.Stderr); err != nil {
			return err
		}
		options.Port = int(*port)
		server, err := local.Serve(ctx, dir, options)
		if err != nil {
			return err
		}
		fmt.Println(server.DSN())
		fmt.Fprintf(os.Stderr, "serving the embedded ClickHouse in %s; press Ctrl-C to stop\n", dir)
		if os.Getenv("MPAT_CLICKHOUSE") != "" {
			fmt.Fprintln(os.Stderr, "MPAT_CLICKHOUSE is set, so the other programs use that server instead")
		}
		<-ctx.Done()
		return server.Close()
	})
}
