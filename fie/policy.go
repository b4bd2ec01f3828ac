package fie

import "github.com/mpat-go/mpat/internal/enum"

// A Cardinality limits the number of addresses on each side of a pair of hops.
type Cardinality uint8

// The cardinality policies. An absent far side counts as at most one address.
const (
	OneToOne  Cardinality = iota // exactly one near address, and at most one far address
	ManyToOne                    // any number of near addresses, and at most one far address
	OneToMany                    // exactly one near address, and any number of far addresses
	All                          // any number of addresses on both sides
)

var cardinalityNames = enum.Names[Cardinality]{"one_to_one", "many_to_one", "one_to_many", "all"}

// String is the policy's name, such as one_to_one.
func (c Cardinality) String() string { return cardinalityNames.String(c) }

// MarshalText implements [encoding.TextMarshaler].
func (c Cardinality) MarshalText() ([]byte, error) {
	return []byte(c.String()), cardinalityNames.Check(c)
}

// UnmarshalText reads a policy's name.
func (c *Cardinality) UnmarshalText(text []byte) error { return cardinalityNames.Parse(c, text) }

func (c Cardinality) manyNear() bool { return c == ManyToOne || c == All }

func (c Cardinality) manyFar() bool { return c == OneToMany || c == All }

// A Nullity says whether the far side of a pair must have replied.
type Nullity uint8

// The nullity policies. FarNone can be combined only with the cardinalities OneToMany and All.
const (
	BothSome Nullity = iota // the far hop must have replied
	FarNone                 // the far hop must not have replied
	Any                     // the far hop may or may not have replied
)

var nullityNames = enum.Names[Nullity]{"both_some", "far_none", "any"}

// String is the policy's name, such as both_some.
func (n Nullity) String() string { return nullityNames.String(n) }

// MarshalText implements [encoding.TextMarshaler].
func (n Nullity) MarshalText() ([]byte, error) { return []byte(n.String()), nullityNames.Check(n) }

// UnmarshalText reads a policy's name.
func (n *Nullity) UnmarshalText(text []byte) error { return nullityNames.Parse(n, text) }
