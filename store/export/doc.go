// Package export runs an SQL statement and writes its result as a text table, or as CSV, JSON Lines or
// Parquet for pandas and DuckDB:
//
//	stats, err := export.File(ctx, db, "SELECT * FROM links", "links.parquet")
//
// Rows are streamed, and the output is the same through a native and an HTTP connection. To run several statements, or
// to pass parameters, use a [Script].
//
// # Conditions on addresses
//
// Tables store an IPv4 address in its IPv4-mapped form, ::ffff:192.0.2.1, but results show it as 192.0.2.1. You can
// write conditions in the form that results show: isIPAddressInRange(addr, '192.0.2.0/24'), addr LIKE '192.0.%' and
// toString(addr) = '192.0.2.1' are rewritten so that they match mapped addresses.
//
// # Values
//
// An address is text, with IPv4 in its plain form, such as 192.0.2.1. A time is
// in UTC: RFC 3339 in the text formats, and a timestamp in Parquet. Arrays, tuples
// and maps are nested in JSON Lines and Parquet, and are JSON in a CSV cell.
// Decimals and integers of more than 64 bits are text in Parquet, as is any type
// not named here. JSON has null for NaN and the infinities.
//
// A string that is not UTF-8 is an error, except in [Table] and [Vertical]; select its hex() instead. In CSV, a string
// that a spreadsheet would run as a formula gets a leading apostrophe, and is counted as [EscapedCells]. The extra row
// of WITH TOTALS is not written.
package export
