package chain

import (
	"bytes"
	"slices"

	"cdcd/internal/change"
)

// Encoder turns a row image into the fields of a row. Only the images that
// survive collapsing reach it.
type Encoder interface {
	AppendRow(dst, image []byte) ([]byte, error)
	// Pick returns the fields of some columns, or nil if it cannot.
	Pick(image []byte, columns []int) []byte
}

// Fields is the Encoder of images that are row fields already.
type Fields struct{}

// AppendRow appends the image as it is.
func (Fields) AppendRow(dst, image []byte) ([]byte, error) { return append(dst, image...), nil }

// Pick cannot.
func (Fields) Pick([]byte, []int) []byte { return nil }

// Change is what happened to one key.
type Change struct {
	Op change.Op
	// Key holds the fields of the key columns.
	Key []byte
	// Image and Encoder are nil when there is no row.
	Image   []byte
	Encoder Encoder
	// Number is the commit time in microseconds, for a table that keeps every change.
	Number int64
}

// Set collapses changes of one table to one per key.
type Set struct {
	shape   *change.Shape
	index   map[string]int32
	changes []Change
	bytes   int
}

// NewSet returns an empty set.
func NewSet(shape *change.Shape) *Set { return &Set{shape: shape, index: map[string]int32{}} }

// KeepFirst adds c unless its key has a change already, and reports whether it did.
func (s *Set) KeepFirst(c Change) bool { return s.slot(c) == nil }

// KeepLast makes c its key's change. In append mode it keeps them all.
func (s *Set) KeepLast(c Change) {
	if s.shape.Options.Mode == change.Append {
		s.changes = append(s.changes, c)
		return
	}
	was := s.slot(c)
	if was == nil {
		return
	}
	switch {
	case was.Op == change.OpDuplicate:
		return
	case c.Op == change.OpInsert && was.Op != change.OpDelete && s.shape.Unenforced:
		c.Op = change.OpDuplicate
	case c.Op == change.OpInsert:
		c.Op = change.OpUpsert // the history may still hold the deleted row
	case c.Op == change.OpUpsert && was.Op == change.OpInsert:
		c.Op = change.OpInsert
	}
	c.Key = was.Key
	*was = c
}

// slot returns the key's earlier change, or adds c and returns nil.
func (s *Set) slot(c Change) *Change {
	if i, ok := s.index[string(c.Key)]; ok {
		return &s.changes[i]
	}
	s.index[string(c.Key)] = int32(len(s.changes))
	s.changes = append(s.changes, c)
	s.bytes += len(c.Image)
	return nil
}

// Encode fills the step with the set's rows, and uses the set up. They come in
// key order, so that PostgreSQL walks its index and heap once.
func (s *Set) Encode(step *change.Step) (err error) {
	if s.shape.Options.Mode != change.Append {
		slices.SortFunc(s.changes, func(a, b Change) int { return bytes.Compare(a.Key, b.Key) })
	}
	columns := len(s.shape.Columns)
	rows := make([]byte, 0, s.bytes+len(s.changes)*(6*columns+32))
	for _, c := range s.changes {
		if c.Encoder == nil {
			step.Deletes++
			rows = change.AppendSparse(rows, columns, s.shape.Key[:min(len(s.shape.Key), len(c.Key))], c.Key, c.Op, c.Number)
			continue
		}
		step.Upserts++
		if rows, err = c.Encoder.AppendRow(change.BeginChange(rows, columns), c.Image); err != nil {
			return err
		}
		rows = change.EndChange(rows, c.Op, c.Number)
	}
	step.Rows = rows
	return nil
}
