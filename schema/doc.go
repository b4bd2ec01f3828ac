// Package schema describes each of mpat's tables once, and compares tables:
//
//	live, err := schema.Parse(ddl)
//	if err := schema.CheckSubset(schema.FIEs(), live); err != nil {
//		fmt.Println(err) // every column that differs, and the ALTER statements that help
//	}
//
// A layout is a [Table] as mpat creates it. IPv4 addresses are stored mapped in
// IPv6 columns, and an absent address is "::". The package does no I/O.
package schema
