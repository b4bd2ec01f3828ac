package command_test

import (
	"context"
	"fmt"
	"os"

	"github.com/mpat-go/mpat/examples/cli/command"
)

// A program would call Main in place of Execute.
func Example() {
	program := command.New("count-hops", "FILE...", "Count the hops in warts files.")
	maxTTL := program.Int("max-ttl", 32, "last `TTL` to count")
	code := program.Execute(context.Background(), []string{"a.warts", "b.warts", "--max-ttl", "8"}, os.Stdout, os.Stderr,
		func(_ context.Context, files []string) error {
			fmt.Println(files, *maxTTL)
			return nil
		})
	fmt.Println("exit code", code)
	// Output:
	// [a.warts b.warts] 8
	// exit code 0
}
