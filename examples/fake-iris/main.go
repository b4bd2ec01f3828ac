// Fake-iris serves the measurements of a made-up network on this machine, for docs/tutorial.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/examples/toynet"
	"github.com/mpat-go/mpat/iris/iristest"
)

func main() {
	program := cli.New("fake-iris", "DIR", "Serve three days of a made-up network as Iris would, until Ctrl-C.\n"+
		"The program writes three files to DIR: the routing table, the list of exchanges, and account.sh, which sets the login variables.")
	program.Main(func(ctx context.Context, args []string) error {
		if err := toynet.WriteFiles(args[0]); err != nil {
			return err
		}
		return toynet.Serve(ctx, toynet.Measurements(), func(fake *iristest.Server, _ string) (err error) {
			account := filepath.Join(args[0], "account.sh")
			script := "export " + strings.Join(fake.Env(iristest.Ordinary), "\nexport ") + "\n"
			if err := os.WriteFile(account, []byte(script), 0o600); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, os.Remove(account)) }() // the credentials are useless once the server stops
			fmt.Printf("The fake Iris is ready, and runs until you press Ctrl-C.\nTo use it from another terminal, run: source %s\n", account)
			<-ctx.Done()
			return nil
		})
	})
}
