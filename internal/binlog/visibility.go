package binlog

import (
	"context"
	"errors"
	"strconv"
	"time"

	"cdcd/internal/poll"
)

// AwaitVisible returns once a SELECT sees every transaction before p. A commit
// reaches the binlog first, and may be held there, as by semi-synchronous replication.
func (s *Server) AwaitVisible(ctx context.Context, p Position) error {
	head, err := s.Head(ctx)
	if err != nil {
		return err
	}
	return poll.Until(ctx, time.Millisecond, 200*time.Millisecond, func() (bool, error) {
		switch {
		case s.MariaDB:
			return s.snapshotCovers(ctx, head)
		case p.GTIDs == nil || head.GTIDs == nil:
			return s.anonymousVisible(ctx, p)
		case s.ShowsVisible(head, p):
			return true, nil
		}
		head, err = s.Head(ctx) // for the next time round
		return false, err
	})
}

// ShowsVisible reports whether a result of Head spares that. MySQL adds a commit to its GTIDs once it is visible.
func (s *Server) ShowsVisible(head, p Position) bool {
	return !s.MariaDB && p.GTIDs != nil && head.GTIDs != nil && head.GTIDs.contain(p.GTIDs)
}

// snapshotCovers reports whether a new snapshot includes p. Only MariaDB tells the binlog position of a snapshot.
func (s *Server) snapshotCovers(ctx context.Context, p Position) (covers bool, err error) {
	err = s.withConn(ctx, func(c *conn) error {
		if err := c.exec("START TRANSACTION WITH CONSISTENT SNAPSHOT"); err != nil {
			return err
		}
		rows, err := c.query("SHOW STATUS LIKE 'binlog\\_snapshot\\_%'")
		if err != nil {
			return err
		}
		covers = len(rows) == 2 && parsePlace(rows[0]["value"], rows[1]["value"]).compare(p.FileOffset) >= 0
		return c.exec("COMMIT")
	})
	return covers, err
}

// anonymousVisible reports whether every commit before p is visible, on a server without GTIDs. The server counts
// the commits that are logged but not yet visible, and makes them visible in log order. So the invisible ones are
// the last in the log, and if at least that many commits follow p, none of them lies before it.
func (s *Server) anonymousVisible(ctx context.Context, p Position) (bool, error) {
	head, err := s.Head(ctx)
	if err != nil {
		return false, err
	}
	rows, err := s.Query(ctx, "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")
	if err != nil {
		return false, err
	}
	if len(rows) == 0 {
		return false, errors.New("source: it does not report its unfinished commits; set gtid_mode = ON")
	}
	unfinished, err := strconv.Atoi(rows[0]["value"])
	if err != nil || unfinished == 0 || head.File != p.File { // the log rotates only when no commit is unfinished
		return err == nil, err
	}
	if s.Variables["binlog_order_commits"] != "ON" {
		return false, nil
	}
	err = s.Scan(ctx, p, &head, func(t *Transaction) error {
		if t.Commits {
			unfinished--
		}
		return nil
	})
	return unfinished <= 0, err
}
