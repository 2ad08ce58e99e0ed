// Package wire reads MySQL's little-endian fields from bytes that may be damaged.
package wire

import (
	"bytes"
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// ErrShort is the error of a Reader that ran past its end.
var ErrShort = errors.New("a binlog event ends in the middle of a field")

// Reader yields zero values once it has failed, so that one check at the end is enough.
type Reader struct {
	data []byte
	err  error
}

// NewReader reads from data.
func NewReader(data []byte) Reader { return Reader{data: data} }

// Len returns the bytes left.
func (r *Reader) Len() int { return len(r.data) }

// Err returns ErrShort if any read failed.
func (r *Reader) Err() error { return r.err }

// Bytes reads n bytes.
func (r *Reader) Bytes(n int) []byte {
	if n < 0 || n > len(r.data) {
		r.data, r.err = nil, ErrShort
		return nil
	}
	b := r.data[:n:n]
	r.data = r.data[n:]
	return b
}

// Uint reads an integer of n bytes.
func (r *Reader) Uint(n int) uint64 { return mysql.FixedLengthInt(r.Bytes(n)) }

// Length reads a length-encoded integer.
func (r *Reader) Length() int {
	switch first := r.Uint(1); first {
	case 0xfc:
		return int(r.Uint(2))
	case 0xfd:
		return int(r.Uint(3))
	case 0xfe:
		return int(r.Uint(8))
	default:
		return int(first)
	}
}

// Counted reads a length and that many bytes.
func (r *Reader) Counted() []byte { return r.Bytes(r.Length()) }

// Terminated reads up to a zero byte.
func (r *Reader) Terminated() string {
	text := r.Bytes(bytes.IndexByte(r.data, 0))
	r.Bytes(1)
	return string(text)
}
