package cli_test

import (
	"fmt"
	"log"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/store"
)

// A program would call Main in place of Parse.
func Example() {
	program := cli.New("count-rows", "TABLE", "Count a table's rows.")
	database := program.WriteFlags(store.Fail)
	if err := program.Parse([]string{"results", "--policy", "append"}); err != nil {
		log.Fatal(err)
	}
	dest := database.Destination(program.Arg(0))
	fmt.Println(dest.Table, dest.Policy)
	// Output: results append
}
