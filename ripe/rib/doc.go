// Package rib reads the files that map BGP prefixes to their origin ASes:
//
//	routes, err := mpat.Collect(ctx, rib.Files("rib.20080501.pickle.bz2"))
//
// Two formats are known by their content, compressed or not: CAIDA's pfx2as, and
// the py-radix pickles of the Internet Health Report's ip2asn. A pickle is read
// as data, and nothing in it is ever executed. MRT dumps are not read.
package rib
