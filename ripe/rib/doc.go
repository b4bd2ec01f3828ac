// Package rib reads routing tables, which map BGP prefixes to their origin ASes:
//
//	routes, err := mpat.Collect(ctx, rib.Files("rib.20260601.1200.bz2"))
//
// A file may be compressed. Its format is detected from its content:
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
// The origin of a path is its last AS, or every member of a final AS set. Confederation
// segments are ignored. In TABLE_DUMP, an AS4_PATH gives the 4-byte AS for which AS 23456
// stands. Entries with an empty or malformed path are skipped and counted. Default routes,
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
// A line or a string may be up to 64 KiB long and an MRT record up to 16 MiB. A route may have
// up to 1,024 ASes.
//
// Formats that can repeat a prefix are merged in memory, up to a limit of 512 MiB. Each origin
// of each prefix takes 32 bytes. In MRT it takes 32 bytes for each group of 64 peers in which
// a peer sees it.
package rib
