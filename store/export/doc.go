// Package export runs a statement and writes its result as a table for people,
// or as CSV, JSON Lines or Parquet for pandas and DuckDB:
//
//	stats, err := export.File(ctx, db, "SELECT * FROM links", "links.parquet")
//
// Rows are streamed, and are the same through a native and an HTTP connection.
// A [Script] has several statements, or parameters.
//
// # Conditions on addresses
//
// Tables hold IPv4 addresses mapped into IPv6, and results show them plain. A condition
// may be written as results show them: isIPAddressInRange(addr, '192.0.2.0/24'),
// addr LIKE '192.0.%' and toString(addr) = '192.0.2.1' are rewritten so that they match.
//
// # Values
//
// An address is text, with IPv4 in its plain form, such as 192.0.2.1. A time is
// in UTC: RFC 3339 in the text formats, and a timestamp in Parquet. Arrays, tuples
// and maps are nested in JSON Lines and Parquet, and are JSON in a CSV cell.
// Decimals and integers of more than 64 bits are text in Parquet, as is any type
// not named here. JSON has null for NaN and the infinities.
//
// A string that is not UTF-8 is an error, except in [Table] and [Vertical]; select hex() of it.
// In CSV, a string that a spreadsheet would run as a formula gets an apostrophe
// before it, and is counted. The row of WITH TOTALS is no part of a result.
package export
