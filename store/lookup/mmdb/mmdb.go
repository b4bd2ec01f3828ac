// Package mmdb reads every network of a geolocation database in MaxMind's .mmdb format.
// It knows the keys of GeoLite2, GeoIP2 and DB-IP, and those of IPinfo.
package mmdb

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/oschwald/maxminddb-golang/v2"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
)

const (
	// maxSize bounds a file, which is held in memory.
	maxSize = 2<<30 - 2
	// A real search tree has about as many networks as nodes. A crafted one can share nodes, and so list far more.
	maxNetworksPerNode = 64
	maxCachedRecords   = 1 << 18
)

// A Network is a prefix with what the database says about it. A value that the database lacks is empty or 0.
type Network struct {
	Prefix netip.Prefix

	Country             string // ISO 3166 code of where the addresses are, never of where they are registered
	City                string // in English
	HasCoordinates      bool
	Latitude, Longitude float64
	ASN                 uint32

	Snapshot time.Time // when the database was built
}

// File is a source of the networks in a database. The location is a path or an http(s) URL, and the file may be
// compressed. The networks do not overlap. Those with neither a place nor an AS are left out and counted.
// A database with ASes but no places, such as GeoLite2-ASN, is read with a note that it cannot locate addresses.
func File(location string) mpat.Source[Network] {
	return files.Source([]string{location}, func(ctx context.Context, _ string, content io.Reader, add func(Network, int) error) error {
		database, err := io.ReadAll(io.LimitReader(content, maxSize+1))
		if err != nil {
			return err
		}
		return decode(ctx, database, func(n Network) error { return add(n, 0) })
	})
}

func open(database []byte) (*maxminddb.Reader, error) {
	const tarMagicAt = 257
	switch {
	case len(database) > maxSize:
		return nil, errors.New("the file is over the limit of 2 GiB")
	case len(database) > tarMagicAt && bytes.HasPrefix(database[tarMagicAt:], []byte("ustar")):
		return nil, errors.New("this is a tar archive; unpack it, and give the .mmdb file inside")
	}
	return maxminddb.OpenBytes(database)
}

func decode(ctx context.Context, database []byte, add func(Network) error) error {
	reader, err := open(database)
	if err != nil {
		return err
	}
	var seen, blank, mapped int64
	var anyPlace bool
	known := map[uintptr]Network{} // many networks share a record
	for result := range reader.Networks() {
		if seen++; seen > maxNetworksPerNode*(int64(reader.Metadata.NodeCount)+1) {
			return fmt.Errorf("the search tree is over the limit of %d networks for each node", maxNetworksPerNode)
		}
		network, ok := known[result.Offset()]
		if !ok || result.Err() != nil {
			var r record
			if err := result.Decode(&r); err != nil {
				return fmt.Errorf("the record of %v: %w", result.Prefix(), err)
			}
			if len(known) == maxCachedRecords {
				clear(known)
			}
			network = r.network()
			known[result.Offset()] = network
		}
		switch prefix := result.Prefix(); {
		case network == Network{}:
			blank++
		case prefix.Addr().Is4In6(): // mpat treats these addresses as IPv4, which has its own branch of the tree
			mapped++
		default:
			anyPlace = anyPlace || network.Country != "" || network.City != "" || network.HasCoordinates
			network.Prefix, network.Snapshot = prefix, reader.Metadata.BuildTime().UTC()
			if err := add(network); err != nil {
				return err
			}
		}
	}
	mpat.Count(ctx, BlankNetworks, blank)
	mpat.Count(ctx, MappedNetworks, mapped)
	if seen == blank+mapped {
		return fmt.Errorf("the database, of the type %.60q, has no place or AS under the keys that MaxMind and IPinfo use", reader.Metadata.DatabaseType)
	}
	if !anyPlace {
		mpat.Announce(ctx, fmt.Sprintf("the database, of the type %.60q, has ASes but no country, city or coordinates, so it cannot locate addresses", reader.Metadata.DatabaseType))
	}
	return nil
}
