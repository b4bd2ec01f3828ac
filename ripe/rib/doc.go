// Package rib reads routing tables, which map BGP prefixes to their origin ASes:
//
//	routes, err := mpat.Collect(ctx, rib.Files("rib.20260601.1200.bz2"))
//
// A file's format is known by its content, compressed or not:
//
//   - MRT dumps from RouteViews and RIPE RIS: TABLE_DUMP and TABLE_DUMP_V2, with add-path
//   - CAIDA's pfx2as
//   - py-radix pickles of the Internet Health Report's ip2asn, which are read as
//     data and never executed
//   - pyasn's tables, and bgp.tools' table.txt
//   - RIS whois dumps
//   - bgp.tools' table.jsonl
//
// # Origins in an MRT dump
//
// The origin of a path is its last AS, or all of a final AS set. Confederation
// segments are passed over, and in TABLE_DUMP an AS4_PATH gives the 4-byte AS behind
// AS 23456. Entries with an empty or malformed path are counted. Default routes,
// private prefixes and private or bogus origins are all kept.
//
// # Cut files
//
// A compressed file that is cut short is always an error. So is a plain one that
// ends within a record, or whose last line has no line end. A plain file that ends
// exactly between two records looks whole, unless it is a pickle or a RIS whois dump.
//
// # Limits
//
// A line or a string may have 64 KiB, an MRT record 16 MiB, and a route 1,024 ASes.
// Formats that can repeat a prefix are merged in memory, at 32 bytes for each origin
// of each prefix, or in MRT for each 64 peers that see it. The limit is 512 MiB.
package rib
