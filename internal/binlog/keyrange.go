package binlog

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/binlog/value"
	"cdcd/internal/change"
)

// rangeReader builds and runs the SELECTs of one Read.
type rangeReader struct {
	server  *Server
	name    schema.Name
	table   string
	columns []value.Column
	key     []int
	// selected are the expressions for the columns, then any more that order needs.
	selected []string
	// order is the table's own key, and orderAt where each part is in selected.
	order   []*schema.Column
	orderAt []int
	// rangeSize is about how many bytes one SELECT should return.
	rangeSize int
	// rowSize is the mean size of the rows in the last piece, from which the next range is sized.
	rowSize atomic.Int64
	// guesses is how many more ranges may be cut by adding to an integer key, before the server is asked again.
	guesses int
	// limit and descending are for a sample.
	limit      int
	descending bool
	// starting is set while a statement is to end after startRows.
	starting bool
}

func (s *Server) newRangeReader(ctx context.Context, request ReadRequest) (*rangeReader, error) {
	t := request.Table
	r := &rangeReader{
		server:    s,
		name:      t.Name,
		table:     t.Name.Quote(),
		key:       request.Key,
		rangeSize: rangeSize,
	}
	r.rowSize.Store(1024)
	for _, id := range request.Columns {
		c, err := value.NewColumn(&t.Columns[t.Index(id)], s.charsetsFor(ctx))
		if err != nil {
			return nil, err
		}
		r.columns = append(r.columns, c)
		r.selected = append(r.selected, value.Select(c.Column))
	}
	for _, id := range t.Key() {
		c := &t.Columns[t.Index(id)]
		if !slices.Contains(request.Columns, id) {
			// An excluded column's values must not end up in a stored Bound, so the table is read in one range.
			r.order, r.orderAt = nil, nil
			break
		}
		expression := value.Select(c)
		if c.Kind() == schema.Enum || c.Kind() == schema.Set { // sorted by number, but compared with text as text
			expression = "CAST(" + schema.Quote(c.Name) + " AS UNSIGNED)"
		}
		if !slices.Contains(r.selected, expression) {
			r.selected = append(r.selected, expression)
		}
		r.order = append(r.order, c)
		r.orderAt = append(r.orderAt, slices.Index(r.selected, expression))
	}
	return r, nil
}

// guessesPerQuery is how many ranges are cut by arithmetic after a query has found an integer key to be dense.
const guessesPerQuery = 15

// rangeEnd returns the end of the range that follows a bound, or nil if it is the last.
func (r *rangeReader) rangeEnd(ctx context.Context, after Bound) (upto Bound, err error) {
	if r.order == nil {
		return nil, nil
	}
	// Where an integer key has few holes, a range of numbers is as good as a count of rows, and costs nothing.
	rows := max(1, int64(r.rangeSize)/r.rowSize.Load())
	from, numbered := r.integerBound(after)
	r.guesses--
	if r.guesses >= 0 && numbered {
		return Bound{strconv.FormatInt(from+rows, 10)}, nil
	}
	var parts []string
	for _, i := range r.orderAt {
		parts = append(parts, r.selected[i])
	}
	sql := r.server.limitTime(fmt.Sprintf("%s LIMIT 1 OFFSET %d", r.sql(parts, after, nil), rows), searchTimeout)
	err = r.server.withConn(ctx, func(c *conn) error {
		return r.query(c, sql, func(values [][]byte) error {
			for i, c := range r.order {
				upto = append(upto, literal(c, values[i]))
			}
			return nil
		})
	})
	if to, ok := r.integerBound(upto); ok && numbered && to-from <= 2*rows {
		r.guesses = guessesPerQuery
	}
	return upto, r.server.classifyError(err)
}

// integerBound returns the value of a bound in a key of one integer, if it is far from overflowing.
func (r *rangeReader) integerBound(b Bound) (int64, bool) {
	if len(b) != 1 || r.order[0].Kind() != schema.Integer {
		return 0, false
	}
	n, err := strconv.ParseInt(b[0], 10, 62)
	return n, err == nil
}

// read emits the rows whose keys are greater than after, and at most upto. A nil bound is open.
func (r *rangeReader) read(c *conn, after, upto Bound, emit func(Chunk) error) error {
	var w value.Writer
	var piece Chunk
	// A range should be one piece, since each COPY has a fixed cost.
	pieceSize := r.rangeSize * 5 / 4
	last := make([][]byte, len(r.order)) // the key of the newest row
	flush := func() error {
		if piece.Count == 0 {
			return nil
		}
		for i, c := range r.order {
			piece.Last = append(piece.Last, literal(c, last[i]))
		}
		r.rowSize.Store(int64(len(w.Row)/piece.Count) + 1)
		full := piece
		full.Rows = w.Row
		if len(w.Row) < cap(w.Row)/2 { // batches are bounded by their rows' length, so spare room would add up
			full.Rows = slices.Clone(w.Row)
		}
		w.Row, piece = nil, Chunk{}
		return emit(full)
	}
	err := r.query(c, r.sql(r.selected, after, upto), func(values [][]byte) error {
		// A piece that has got this far is likely to fill a range, so it is grown once and not step by step.
		if cap(w.Row) >= 64<<10 && cap(w.Row) < r.rangeSize {
			w.Row = slices.Grow(w.Row, r.rangeSize*9/8-len(w.Row))
		}
		start := len(w.Row)
		w.Row = change.BeginPlain(w.Row, len(r.columns))
		for i := range r.columns {
			if err := w.Printed(&r.columns[i], values[i]); err != nil {
				return &TableError{Table: r.name, Cause: err}
			}
			piece.received += 1 + len(values[i])
		}
		for _, i := range r.key {
			if values[i] == nil || w.Kept(&r.columns[i]) {
				return fmt.Errorf("column %s: %w", r.columns[i].Name, ErrKey)
			}
		}
		w.EndRow()
		if len(w.Row)-start > change.MaxRow {
			return change.ErrRowSize
		}
		for i, at := range r.orderAt {
			last[i] = append(last[i][:0], values[at]...)
		}
		piece.Count++
		if len(w.Row) >= pieceSize {
			piece.midway = true
			return flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

// sortBuffers are the sizes of sort_buffer_size to try in turn when the server's own is too small.
var sortBuffers = []int{16 << 20, 128 << 20, 1 << 30}

// query runs one of the reader's statements. An index on a prefix gives no order, so the server sorts, and its
// buffer must hold several whole rows. A sort fails before it gives any row, so it can be tried again.
func (r *rangeReader) query(c *conn, sql string, visit func(values [][]byte) error) error {
	err := c.stream(sql, nil, visit)
	for _, size := range sortBuffers {
		if !IsOutOfSortMemory(err) {
			break
		}
		if err := c.exec(fmt.Sprint("SET sort_buffer_size = ", size)); err != nil {
			return blameTable(r.name, err)
		}
		if err = c.stream(sql, nil, visit); err == nil {
			return c.exec("SET sort_buffer_size = DEFAULT")
		}
	}
	return blameTable(r.name, err)
}

func (r *rangeReader) sql(selected []string, after, upto Bound) string {
	sql := "SELECT " + strings.Join(selected, ", ") + " FROM " + r.table + " WHERE " + r.within(after, upto)
	separator := " ORDER BY "
	for _, c := range r.order {
		sql += separator + r.table + "." + schema.Quote(c.Name)
		separator = ", "
		if r.descending {
			sql += " DESC"
		}
	}
	if r.starting {
		sql += fmt.Sprint(" LIMIT ", startRows)
	}
	if r.limit > 0 {
		sql = r.server.limitTime(fmt.Sprint(sql, " LIMIT ", r.limit), sampleTimeout)
	}
	return sql
}

// within returns the condition that a row is in a range.
func (r *rangeReader) within(after, upto Bound) string {
	condition := "TRUE"
	if after != nil {
		condition += " AND " + r.compare(after, ">", ">")
	}
	if upto != nil {
		condition += " AND " + r.compare(upto, "<", "<=")
	}
	return condition
}

// compare spells a comparison of keys part by part, since the server uses no index for (a, b) > (1, 2).
func (r *rangeReader) compare(bound Bound, strict, final string) string {
	last := len(r.order) - 1
	condition := fmt.Sprintf("%s %s %s", schema.Quote(r.order[last].Name), final, bound[last])
	for i := last - 1; i >= 0; i-- {
		name := schema.Quote(r.order[i].Name)
		condition = fmt.Sprintf("(%s %s %s OR %s = %s AND %s)", name, strict, bound[i], name, bound[i], condition)
	}
	return condition
}

// literal spells a value that the server printed so that it compares in the column's own order.
func literal(c *schema.Column, printed []byte) string {
	switch c.Kind() {
	case schema.Text:
		return fmt.Sprintf("_%s x'%x'", strings.TrimSuffix(c.Charset, "mb3"), printed)
	case schema.Binary:
		return fmt.Sprintf("x'%x'", printed)
	case schema.Date, schema.Datetime, schema.Timestamp, schema.Time:
		return quote(string(printed))
	default:
		return string(printed)
	}
}
