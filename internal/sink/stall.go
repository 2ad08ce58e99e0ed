package sink

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// stallAfter is how long a connection may move no byte before the server is asked whether it is at work on it.
const stallAfter = 15 * time.Second

// watched is a connection that closes when it has stalled. A timeout would not do,
// since building an index can rightly take an hour.
type watched struct {
	net.Conn
	// busy reports whether the server may be working for this connection.
	busy func() bool
	// moves counts the reads and writes that have ended.
	moves atomic.Int64
}

func (w *watched) Read(p []byte) (int, error) {
	defer w.watch()()
	return w.Conn.Read(p)
}

func (w *watched) Write(p []byte) (int, error) {
	defer w.watch()()
	return w.Conn.Write(p)
}

func (w *watched) watch() (done func()) {
	var ended atomic.Bool
	timer := time.AfterFunc(stallAfter, func() {
		// Twice in a row, since an answer may be on its way just as the server falls idle.
		for idle, moves := 0, w.moves.Load(); !ended.Load(); time.Sleep(stallAfter / 3) {
			if idle++; w.busy() || w.moves.Load() != moves {
				idle, moves = 0, w.moves.Load()
			} else if idle == 2 {
				_ = w.Close()
			}
		}
	})
	return func() {
		ended.Store(true)
		w.moves.Add(1)
		timer.Stop()
	}
}

// dialWatched returns a dialer whose connections ask, on a second one, after the session with their application name.
func dialWatched(options *pgconn.Config) pgconn.DialFunc {
	dialer := &net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3}}
	probe := options.Copy()
	busy := func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), stallAfter)
		defer cancel()
		conn, err := pgconn.ConnectConfig(ctx, probe)
		if err != nil {
			return true // keep-alives deal with a server that is gone
		}
		defer func() { _ = conn.Close(ctx) }()
		results, err := conn.Exec(ctx, `SELECT FROM pg_catalog.pg_stat_activity WHERE application_name = current_setting('application_name')
			AND pid <> pg_backend_pid() AND state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client'`).ReadAll()
		return err != nil || results[0].CommandTag.RowsAffected() > 0
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &watched{Conn: conn, busy: busy}, nil
	}
}
