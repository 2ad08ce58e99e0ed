package change

import (
	"encoding/binary"
	"errors"
)

// Rows are tuples of PostgreSQL's binary COPY format, so that apply passes them
// on untouched. A plain row has a field for each column and one for raw values.
// A change row adds an Op and a number.

// MaxRow is the most bytes of one row, well within what PostgreSQL takes in a COPY.
const MaxRow = 256 << 20

// ErrRowSize is the error for a larger one.
var ErrRowSize = errors.New(`a row is larger than 256 MiB; list its largest column under "exclude:"`)

// Op says what a change row means.
type Op int16

// The operations of change rows.
const (
	// OpUpsert is the key's new row.
	OpUpsert Op = iota
	// OpInsert is an upsert whose key the source did not hold before.
	OpInsert
	// OpDelete holds only the key.
	OpDelete
	// OpMatch and OpSet are the halves of a patch.
	OpMatch
	OpSet
	// OpDuplicate marks, in records of format 1, a key that two source rows hold at once.
	OpDuplicate
	// OpTruncate notes, in append mode, that every row went at once.
	OpTruncate
	// OpSample changes nothing. It is a source row that the table must hold before the step's changes.
	OpSample
)

// The number of a change row in a KindChanges step, outside append mode, says what the source held
// under its key before the step. The sink holds that against the table.
const (
	KeyUnknown int64 = iota
	KeyPresent
	KeyAbsent
)

// BeginPlain starts a plain row of a table with so many columns.
func BeginPlain(dst []byte, columns int) []byte {
	return binary.BigEndian.AppendUint16(dst, uint16(columns+1))
}

// BeginChange starts a change row; EndChange follows its columns and raw values.
func BeginChange(dst []byte, columns int) []byte { return BeginPlain(dst, columns+2) }

// EndChange finishes a change row.
func EndChange(dst []byte, op Op, number int64) []byte {
	return AppendInt64(AppendInt16(dst, int16(op)), number)
}

// AppendSparse appends a change row whose given columns hold the given fields,
// and whose other columns are NULL.
func AppendSparse(dst []byte, columns int, at []int, fields []byte, op Op, number int64) []byte {
	dst = BeginChange(dst, columns)
	for column := range columns + 1 {
		dst = append(dst, fieldFor(column, at, fields)...)
	}
	return EndChange(dst, op, number)
}

func fieldFor(column int, at []int, fields []byte) []byte {
	for _, i := range at {
		n := fieldSize(fields)
		if i == column {
			return fields[:n]
		}
		fields = fields[n:]
	}
	return null
}

// SplitChange takes the first change row off a list, and puts the fields of its
// columns and raw values into fields, whose length says how many there are.
func SplitChange(rows []byte, fields [][]byte) (op Op, number int64, rest []byte, ok bool) {
	const tail = 4 + 2 + 4 + 8
	if len(rows) < 2 || int(binary.BigEndian.Uint16(rows)) != len(fields)+2 {
		return 0, 0, nil, false
	}
	rows = rows[2:]
	for i := range fields {
		if len(rows) < tail || fieldSize(rows) > len(rows)-tail {
			return 0, 0, nil, false
		}
		fields[i], rows = rows[:fieldSize(rows)], rows[fieldSize(rows):]
	}
	return Op(binary.BigEndian.Uint16(rows[4:])), int64(binary.BigEndian.Uint64(rows[10:])), rows[tail:], true
}

// EachRow calls visit with the fields of each plain or change row in a list. They point into the list.
func EachRow(rows []byte, visit func(fields [][]byte)) (whole bool) {
	var fields [][]byte
	for len(rows) >= 2 {
		count := int(binary.BigEndian.Uint16(rows))
		rows, fields = rows[2:], fields[:0]
		for range count {
			if len(rows) < 4 || fieldSize(rows) > len(rows) {
				return false
			}
			size := fieldSize(rows)
			fields, rows = append(fields, rows[:size]), rows[size:]
		}
		visit(fields)
	}
	return len(rows) == 0
}

// WithLastColumn appends the plain or change rows of a table with so many columns, each with one more column that holds
// the same field. Rows that are not whole stay so, for COPY to refuse.
func WithLastColumn(dst, rows []byte, columns int, field []byte) []byte {
	for len(rows) >= 2 {
		count, end, at := int(binary.BigEndian.Uint16(rows)), 2, 0
		for n := range count {
			if n == columns {
				at = end
			}
			if len(rows)-end < 4 || fieldSize(rows[end:]) > len(rows)-end {
				return append(dst, 0)
			}
			end += fieldSize(rows[end:])
		}
		if at == 0 {
			return append(dst, 0)
		}
		dst = binary.BigEndian.AppendUint16(dst, uint16(count+1))
		dst = append(append(append(dst, rows[2:at]...), field...), rows[at:end]...)
		rows = rows[end:]
	}
	return append(dst, rows...)
}

// SplitFields cuts a run of whole fields apart.
func SplitFields(run []byte) (fields [][]byte) {
	for len(run) > 0 {
		size := fieldSize(run)
		fields, run = append(fields, run[:size]), run[size:]
	}
	return fields
}

// Value returns a field without its length; it is empty for NULL.
func Value(field []byte) []byte { return field[4:] }

func fieldSize(fields []byte) int { return 4 + max(0, int(int32(binary.BigEndian.Uint32(fields)))) }

var null = []byte{0xff, 0xff, 0xff, 0xff}

// AppendNull appends a NULL field.
func AppendNull(dst []byte) []byte { return append(dst, null...) }

// AppendInt16 appends a two-byte field.
func AppendInt16(dst []byte, v int16) []byte { return append(dst, 0, 0, 0, 2, byte(v>>8), byte(v)) }

// AppendInt32 appends a four-byte field.
func AppendInt32(dst []byte, v int32) []byte {
	return binary.BigEndian.AppendUint64(dst, 4<<32|uint64(uint32(v)))
}

// AppendInt64 appends an eight-byte field.
func AppendInt64(dst []byte, v int64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, 0, 0, 0, 8), uint64(v))
}

// AppendBytes appends a field of any length.
func AppendBytes(dst, v []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(v))), v...)
}

// OpenField starts a field whose length is not yet known. CloseField takes the offset returned.
func OpenField(dst []byte) ([]byte, int) { return append(dst, 0, 0, 0, 0), len(dst) }

// CloseField ends the field opened at the offset.
func CloseField(dst []byte, at int) []byte {
	binary.BigEndian.PutUint32(dst[at:], uint32(len(dst)-at-4))
	return dst
}
