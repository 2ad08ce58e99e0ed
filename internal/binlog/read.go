package binlog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/binlog/schema"
)

// ReadRequest asks for the rows of a table.
type ReadRequest struct {
	Table *schema.Table
	// Columns holds the IDs of the columns wanted, and Key indexes into it.
	Columns, Key []int
	// After, if set, resumes an earlier read: only rows with greater keys are read.
	After Bound
	// View, if set, is the one transaction to read in.
	View *ConsistentView
	// MayBeSmall is set for one of many tables, for which a search for the end of a range may cost as much as its rows.
	MayBeSmall bool
}

// Bound is a point in a table's key order, as SQL literals.
type Bound []string

// Chunk is a run of plain rows. Pieces come in key order.
type Chunk struct {
	Rows  []byte
	Count int
	// Last is the last row's key; nil if the table has none.
	Last Bound

	// received is about how many bytes the server sent for it. midway is set if its statement has more rows to come.
	received int
	midway   bool
}

// ErrKey is returned when a key holds NULL or a value that PostgreSQL cannot take.
var ErrKey = errors.New("a key value has no exact form in PostgreSQL")

const (
	readers = 3
	// rangeSize is about what one SELECT returns. It ends in a fraction of a second,
	// and so holds back neither purge nor DDL.
	rangeSize = 4 << 20
	// sampleTimeout bounds a sample of a table that the server must scan or sort, since the stream waits for it.
	sampleTimeout = 5 * time.Second
	// searchTimeout bounds a statement that gives one row. The server then ends it before the connection would pass
	// for dead, which would be an outage for every table.
	searchTimeout = stallTimeout * 5 / 6
	// glanceTimeout is how long Glance waits.
	glanceTimeout = 100 * time.Millisecond
)

// Read reads a table in key ranges, several at once, without locks. Each range sees
// the table at its own moment, so the caller must undo concurrent changes with the binlog.
func (s *Server) Read(ctx context.Context, request ReadRequest, emit func(Chunk) error) error {
	r, err := s.newRangeReader(ctx, request)
	if err != nil {
		return err
	}
	r.rangeSize = s.shared.throttle.portion()
	paced := func(ctx context.Context, emit func(Chunk) error) func(Chunk) error {
		return func(p Chunk) error {
			if err := s.shared.throttle.wait(ctx, p.received); err != nil {
				return err
			}
			return emit(p)
		}
	}
	if request.View != nil {
		defer request.View.conn.closeOnCancel(ctx)()
		return s.classifyError(r.read(request.View.conn, request.After, nil, paced(ctx, emit)))
	}
	if request.MayBeSmall && request.After == nil && r.order != nil {
		if request.After, err = r.readStart(ctx, paced(ctx, emit)); request.After == nil || err != nil {
			return s.classifyError(err)
		}
	}
	g, ctx := errgroup.WithContext(ctx)
	ranges := make(chan chan Chunk, readers-1)
	g.Go(func() error {
		defer close(ranges)
		for after, last := request.After, false; !last; {
			from := after
			upto, err := r.rangeEnd(ctx, from)
			if err != nil {
				return err
			}
			after = upto
			last = upto == nil
			pieces := make(chan Chunk, 1)
			if err := send(ctx, ranges, pieces); err != nil {
				return err
			}
			g.Go(func() error {
				err := r.readRange(ctx, from, upto, paced(ctx, func(p Chunk) error { return send(ctx, pieces, p) }))
				if err == nil { // a range that failed must not look finished
					close(pieces)
				}
				return s.classifyError(err)
			})
		}
		return nil
	})
	g.Go(func() error { return drain(ctx, ranges, emit) })
	return g.Wait()
}

const startRows = 1000

// readStart reads the first startRows. It returns the last key, or nil if the table has no more.
func (r *rangeReader) readStart(ctx context.Context, emit func(Chunk) error) (last Bound, err error) {
	rows := 0
	r.starting = true
	err = r.readRange(ctx, nil, nil, func(p Chunk) error {
		rows, last = rows+p.Count, p.Last
		return emit(p)
	})
	r.starting = false
	if rows < startRows {
		return nil, err
	}
	return last, err
}

// maxHold is how long a statement is kept open while its rows cannot be passed on.
const maxHold = time.Second

// errYielded ends a statement that has been kept open for too long.
var errYielded = errors.New("yielded")

// readRange reads one range on any connection. An open statement holds back DDL on its table, and all that queues
// behind that. So if emit is slow in the middle of one, it is ended, and another goes on from the last key.
func (r *rangeReader) readRange(ctx context.Context, after, upto Bound, emit func(Chunk) error) error {
	for {
		err := r.server.withConn(ctx, func(c *conn) error {
			return r.read(c, after, upto, func(p Chunk) error {
				if !p.midway || p.Last == nil {
					return emit(p)
				}
				timer := time.AfterFunc(maxHold, func() { _ = c.socket.Close() })
				err := emit(p)
				if timer.Stop() || err != nil {
					return err
				}
				after = p.Last
				return errYielded
			})
		})
		if !errors.Is(err, errYielded) || ctx.Err() != nil {
			return err
		}
	}
}

// Sample reads some rows from each end of a table's key order, or from its beginning if it has none.
// The two may overlap.
func (s *Server) Sample(ctx context.Context, request ReadRequest, count int, emit func(Chunk) error) error {
	r, err := s.newRangeReader(ctx, request)
	if err != nil {
		return err
	}
	r.limit = count
	rows := 0
	read := func(c *conn) error {
		return r.read(c, nil, nil, func(p Chunk) error {
			rows += p.Count
			return emit(p)
		})
	}
	err = s.withConn(ctx, read)
	if err == nil && rows == count && r.order != nil {
		r.descending = true
		err = s.withConn(ctx, read)
	}
	if errors.Is(err, ErrStopScan) {
		return nil
	}
	return s.classifyError(err)
}

// Glance reports whether a table may be locked, and takes far less time over it than a lock timeout does. A busy
// server can make a free table look locked.
func (s *Server) Glance(ctx context.Context, name schema.Name) (locked bool, err error) {
	_, err = s.queryTable(ctx, name, s.limitTime("SELECT 1 FROM "+name.Quote()+" LIMIT 0", glanceTimeout))
	if !IsTableError(err) {
		return false, err
	}
	return IsLocked(err) || IsTimeout(err), nil
}

// limitTime returns a SELECT that the server ends after some time.
func (s *Server) limitTime(sql string, limit time.Duration) string {
	if s.MariaDB {
		return fmt.Sprintf("SET STATEMENT max_statement_time = %g FOR %s", limit.Seconds(), sql)
	}
	return strings.Replace(sql, "SELECT", fmt.Sprintf("SELECT /*+ MAX_EXECUTION_TIME(%d) */", limit.Milliseconds()), 1)
}

func send[T any](ctx context.Context, to chan<- T, v T) error {
	select {
	case to <- v:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// drain emits the pieces of each range in turn, which keeps them in key order.
func drain(ctx context.Context, ranges <-chan chan Chunk, emit func(Chunk) error) error {
	for pieces := range ranges {
		for open := true; open; {
			var p Chunk
			select {
			case p, open = <-pieces:
			case <-ctx.Done():
				return ctx.Err()
			}
			if open {
				if err := emit(p); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
