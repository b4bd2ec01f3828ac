package rib

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The opcodes of protocols 2 to 5 that a pickled radix tree can hold.
const (
	opProto       = 0x80
	opFrame       = 0x95
	opStop        = '.'
	opGlobal      = 'c'
	opStackGlobal = 0x93
	opReduce      = 'R'
	opBuild       = 'b'
	opMark        = '('
	opEmptyList   = ']'
	opEmptyDict   = '}'
	opEmptyTuple  = ')'
	opTuple2      = 0x86
	opAppend      = 'a'
	opAppends     = 'e'
	opSetItem     = 's'
	opSetItems    = 'u'
	opShortBytes  = 'U'
	opBytes       = 'T'
	opShortText   = 0x8c
	opText        = 'X'
	opInt8        = 'K'
	opInt16       = 'M'
	opInt32       = 'J'
	opNone        = 'N'
	opShortPut    = 'q'
	opPut         = 'r'
	opMemoize     = 0x94
	opShortGet    = 'h'
	opGet         = 'j'
)

// argumentSize gives the bytes of the number that follows an opcode.
var argumentSize = [256]int{
	opProto: 1, opShortBytes: 1, opShortText: 1, opInt8: 1, opShortPut: 1, opShortGet: 1,
	opInt16: 2, opBytes: 4, opText: 4, opInt32: 4, opPut: 4, opGet: 4, opFrame: 8,
}

// maxStack limits the pickle's stack. Python pushes list items in batches of 1,000, so a real
// file stays well below it.
const maxStack = 10_000

var (
	errLayout     = errors.New("not the layout of a py-radix tree")
	errLongString = fmt.Errorf("a string is over the limit of %d KiB", maxText>>10)
)

type kind byte

const (
	kindOther kind = iota
	kindText
	kindMark
	kindClass
	kindTree
	kindList
	kindDict
	kindPair
)

// A value keeps only what a route needs of a Python object.
type value struct {
	kind   kind
	text   string // of a string, or the prefix of a pair
	origin string // under "as" in a dict, or in the dict of a pair
	stored bool   // already in the memo; storing a value twice is refused, or a small pickle could fill memory
}

// An unpickler runs a pickle's stack machine without building Python objects. When the pickle
// appends a (prefix, dict) pair to the tree's list, the unpickler passes the pair to add as a
// route and does not keep it.
type unpickler struct {
	in     *bufio.Reader
	offset int64
	stack  []value
	memo   memo
	add    func(Route) error
}

type pickleFormat struct{}

func init() { register("py-radix pickle", pickleFormat{}) }

func (pickleFormat) recognizes(head []byte) bool { return len(head) > 0 && head[0] == opProto }

func (pickleFormat) read(content *bufio.Reader, to *table) error {
	u := &unpickler{in: content, add: to.add}
	for {
		start := u.offset
		op, argument, err := u.next()
		if err == nil && op == opStop {
			if err = u.finish(); err == nil {
				return nil
			}
		} else if err == nil {
			err = u.step(op, argument)
		}
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return fmt.Errorf("pickle offset %d: %w", start, err)
		}
	}
}

func (u *unpickler) next() (op byte, argument uint64, err error) {
	if op, err = u.in.ReadByte(); err != nil {
		return 0, 0, err
	}
	u.offset++
	raw, err := u.take(argumentSize[op])
	var padded [8]byte
	copy(padded[:], raw)
	return op, binary.LittleEndian.Uint64(padded[:]), err
}

// take returns the next n bytes, which are valid until the next read.
func (u *unpickler) take(n int) ([]byte, error) {
	raw, err := u.in.Peek(n)
	_, _ = u.in.Discard(len(raw)) // they are in the buffer
	u.offset += int64(len(raw))
	return raw, err
}

// finish reads to the end, where a compressed file has its checksum.
func (u *unpickler) finish() error {
	if len(u.stack) != 1 || u.stack[0].kind != kindTree {
		return errLayout
	}
	switch _, err := u.in.ReadByte(); err {
	case io.EOF:
		return nil
	case nil:
		return errors.New("more data follows the pickle")
	default:
		return err
	}
}

func (u *unpickler) step(op byte, argument uint64) error {
	switch op {
	case opProto, opFrame:
		return nil
	case opMark:
		return u.push(value{kind: kindMark})
	case opEmptyList:
		return u.push(value{kind: kindList})
	case opEmptyDict:
		return u.push(value{kind: kindDict})
	case opEmptyTuple, opNone:
		return u.push(value{})
	case opInt8, opInt16:
		return u.push(value{kind: kindText, text: strconv.FormatUint(argument, 10)})
	case opInt32:
		return u.push(value{kind: kindText, text: strconv.Itoa(int(int32(argument)))})
	case opShortBytes, opBytes, opShortText, opText:
		if argument > maxText {
			return errLongString
		}
		raw, err := u.take(int(argument))
		if err != nil {
			return err
		}
		return u.push(value{kind: kindText, text: string(raw)})
	case opShortGet, opGet:
		text, ok := u.memo.get(argument)
		if !ok {
			return errLayout
		}
		return u.push(value{kind: kindText, text: text, stored: true})
	case opGlobal:
		return u.global()
	case opShortPut, opPut, opMemoize:
		if op == opMemoize {
			argument = uint64(len(u.memo.ends))
		}
		if len(u.stack) == 0 || !u.memo.put(argument, &u.stack[len(u.stack)-1]) {
			return errLayout
		}
		return nil
	case opAppend, opAppends:
		return u.appendPairs(u.popItems(kindList, op == opAppends, 1))
	case opSetItem, opSetItems:
		return u.setItems(u.popItems(kindDict, op == opSetItems, 2))
	case opStackGlobal, opReduce, opBuild, opTuple2:
		return u.combine(op)
	}
	return fmt.Errorf("opcode %#02x: %w", op, errLayout)
}

func (u *unpickler) push(v value) error {
	if len(u.stack) == maxStack {
		return fmt.Errorf("the stack is over the limit of %d values", maxStack)
	}
	u.stack = append(u.stack, v)
	return nil
}

func (u *unpickler) global() error {
	var names [2]string
	for i := range names {
		line, err := u.in.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			return errLongString
		}
		if err != nil {
			return err
		}
		u.offset += int64(len(line))
		names[i] = strings.TrimSuffix(string(line), "\n")
	}
	return u.pushClass(names[0], names[1])
}

func (u *unpickler) pushClass(module, name string) error {
	if top, _, _ := strings.Cut(module, "."); top != "radix" || name != "Radix" {
		return fmt.Errorf("the pickle refers to the class %.80q, but only radix.Radix is read", module+"."+name)
	}
	return u.push(value{kind: kindClass})
}

// combine replaces the top two values with one.
func (u *unpickler) combine(op byte) error {
	n := len(u.stack) - 2
	if n < 0 {
		return errLayout
	}
	a, b := u.stack[n], u.stack[n+1]
	u.stack = u.stack[:n]
	switch {
	case op == opTuple2 && a.kind == kindText && b.kind == kindDict:
		return u.push(value{kind: kindPair, text: a.text, origin: b.origin})
	case op == opStackGlobal && a.kind == kindText && b.kind == kindText:
		return u.pushClass(a.text, b.text)
	case op == opReduce && a.kind == kindClass, op == opBuild && a.kind == kindTree && b.kind == kindList:
		return u.push(value{kind: kindTree})
	}
	return errLayout
}

// popItems removes count values, or all back to the mark, and returns them with
// the container below them. The container is nil unless it is of the wanted kind.
func (u *unpickler) popItems(wanted kind, marked bool, count int) (container *value, items []value) {
	first := len(u.stack) - count
	rest := first
	if marked {
		for first = len(u.stack); first > 0 && u.stack[first-1].kind != kindMark; {
			first--
		}
		rest = first - 1
	}
	if rest < 1 || u.stack[rest-1].kind != wanted {
		return nil, nil
	}
	items, u.stack = u.stack[first:], u.stack[:rest]
	return &u.stack[rest-1], items
}

func (u *unpickler) setItems(dict *value, items []value) error {
	if dict == nil || len(items)%2 != 0 {
		return errLayout
	}
	for i := 0; i < len(items); i += 2 {
		if items[i].text == "as" {
			dict.origin = items[i+1].text
		}
	}
	return nil
}

func (u *unpickler) appendPairs(list *value, items []value) error {
	if list == nil || u.stack[0].kind != kindTree {
		return errLayout
	}
	if len(u.stack) > 2 {
		return nil // a list among the data of a prefix, such as its AS path
	}
	for _, pair := range items {
		if pair.kind != kindPair {
			return errLayout
		}
		route, err := parseRoute(pair.text, pair.origin)
		if err != nil {
			return err
		}
		if err := u.add(route); err != nil {
			return err
		}
	}
	return nil
}

// A memo holds the strings that a pickle may refer to again. Python memoizes every object,
// four per route, so the strings are packed end to end to save memory.
type memo struct {
	texts  strings.Builder // Builder.String does not copy, so get allocates nothing
	ends   []int
	isText []bool
}

// put stores a value under an index. It reports false if the index is not the next one, or the
// value is already stored. Python 3 counts indexes from 0, and Python 2 from 1.
func (m *memo) put(index uint64, v *value) bool {
	if index == 1 && len(m.ends) == 0 {
		m.put(0, &value{})
	}
	if index != uint64(len(m.ends)) || v.stored {
		return false
	}
	v.stored = true
	if v.kind == kindText {
		m.texts.WriteString(v.text)
	}
	m.ends, m.isText = append(m.ends, m.texts.Len()), append(m.isText, v.kind == kindText)
	return true
}

func (m *memo) get(index uint64) (string, bool) {
	if index >= uint64(len(m.ends)) || !m.isText[index] {
		return "", false
	}
	start := 0
	if index > 0 {
		start = m.ends[index-1]
	}
	return m.texts.String()[start:m.ends[index]], true
}
