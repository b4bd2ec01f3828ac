package local_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
)

func Example() {
	ctx := context.Background()
	if err := local.Install(ctx, os.Stderr); err != nil {
		log.Fatal(err)
	}
	db, err := local.Open(ctx, local.Temporary, store.Options{}) // or a directory to keep
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	var sum uint64
	err = db.Conn().QueryRow(ctx, "SELECT sum(number) FROM numbers(10)").Scan(&sum)
	fmt.Println(sum, err)
	// Output: 45 <nil>
}

func ExampleServe() {
	ctx := context.Background()
	if err := local.Install(ctx, os.Stderr); err != nil {
		log.Fatal(err)
	}
	server, err := local.Serve(ctx, local.Temporary, local.ServeOptions{ReadOnly: true})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	// Any client of ClickHouse's HTTP interface will do.
	response, err := http.Get(server.DSN() + "?query=SELECT+6*7")
	if err != nil {
		log.Print(err)
		return
	}
	defer response.Body.Close()
	_, _ = io.Copy(os.Stdout, response.Body)
	// Output: 42
}
