package lookup_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"

	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
	"github.com/mpat-go/mpat/store/lookup"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	check(local.Install(ctx, os.Stderr))
	db, err := local.Open(ctx, local.Temporary, store.Options{})
	check(err)
	defer func() { check(db.Close()) }()
	_, err = lookup.LoadLocations(ctx, db, "mmdb/testdata/small.mmdb", store.Destination{Table: "places"}, lookup.LoadOptions{})
	check(err)

	set, err := lookup.Open(ctx, db, lookup.Tables{Locations: "places"}, lookup.Options{})
	check(err)
	defer func() { check(set.Close(ctx)) }()
	answers, err := set.Find(ctx, netip.MustParseAddr("4.2.2.2"))
	check(err)
	var country string
	check(db.Conn().QueryRow(ctx, "SELECT "+set.Country("'4.2.2.2'")).Scan(&country))
	fmt.Println(answers[0].City, country)
	// Output: Paris FR
}
