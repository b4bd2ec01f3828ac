// Package schema defines the layouts of mpat's tables, and compares existing tables with them:
//
//	live, err := schema.Parse(ddl)
//	if err := schema.CheckSubset(schema.FIEs(), live); err != nil {
//		fmt.Println(err) // every column that differs, and the ALTER statements that help
//	}
//
// A layout is the definition of a table as mpat creates it, and is given as a [Table]. Its inserted columns are those
// that are neither MATERIALIZED nor ALIAS. "mp" is the command that mpat replaces, whose tables mpat still reads.
//
// Addresses are stored in IPv6 columns. An IPv4 address is IPv4-mapped there, and an absent address is "::". The
// package does no I/O.
package schema
