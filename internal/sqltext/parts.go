package sqltext

import "fmt"

// partField returns SQL for one numeric field of a data part's name, counted from 1.
//
// ClickHouse names a data part PARTITION_FIRST_LAST_LEVEL[_MUTATION]. FIRST and LAST are the numbers
// of the first and last inserted blocks that the part holds. Blocks and mutations take their numbers
// from the same counter.
func partField(part string, index int) string {
	return fmt.Sprintf("toUInt64OrZero(splitByChar('_', %s)[%d])", part, index)
}

// PartFirstBlock returns SQL for the number of the oldest block in a data part, given SQL for the part's name.
func PartFirstBlock(part string) string { return partField(part, 2) }

// PartLastBlock is like [PartFirstBlock], for the newest block.
func PartLastBlock(part string) string { return partField(part, 3) }

// PartMutation is like [PartFirstBlock], for the last mutation (update or delete) that was applied to
// the part. The number is 0 if there was none.
func PartMutation(part string) string { return partField(part, 5) }

// PartMark returns SQL for a data part's mark: the number of its newest block or mutation. Every
// insert, update and delete raises a table's highest mark, but a merge does not.
func PartMark(part string) string {
	return "greatest(" + PartLastBlock(part) + ", " + PartMutation(part) + ")"
}
