package sqltext

import "fmt"

// ClickHouse names a data part PARTITION_FIRST_LAST_LEVEL[_MUTATION]. FIRST and LAST
// are the numbers of the inserted blocks that it holds. Blocks and mutations take
// their numbers from one counter.
func partField(part string, index int) string {
	return fmt.Sprintf("toUInt64OrZero(splitByChar('_', %s)[%d])", part, index)
}

// PartFirstBlock is the number of the oldest block in the data part of that name.
func PartFirstBlock(part string) string { return partField(part, 2) }

// PartLastBlock is the number of the newest block in the data part of that name.
func PartLastBlock(part string) string { return partField(part, 3) }

// PartMutation is the number of the last update or delete that a data part went through, or 0.
func PartMutation(part string) string { return partField(part, 5) }

// PartMark is the newest change in a data part. Every insert, update and delete
// raises a table's highest mark, and no merge does.
func PartMark(part string) string {
	return "greatest(" + PartLastBlock(part) + ", " + PartMutation(part) + ")"
}
