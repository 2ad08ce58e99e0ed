package catalog

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// Lane is the checkpoint of one applier. A branch has one lane, or one for each Kafka partition.
type Lane struct {
	Number int
	Fence  int64
	// Mark is where the lane is in Kafka; nil without it.
	Mark json.RawMessage
	// State is what capture needs in order to resume.
	State change.State `db:"-"`
	// Parked holds the tickets of its parked feeds.
	Parked Tickets `db:"-"`
}

// ErrFenced says that another process has written since this one read the checkpoint.
var ErrFenced = errors.New("another process has moved the checkpoint")

// RaiseFence lets a transaction write a lane, if nobody else has since the lane was read.
//
// The fence is what makes apply exactly once.
//
// Invariant: a transaction changes a lane's histories only together with the lane's checkpoint, and only if the
// checkpoint is still the one that its batches were made from.
//
// Order: a writer reads the checkpoint with its token (TakeLane). Each of its transactions then raises the token by
// one, from the value that the writer knows, and so holds the lane's row until it commits. Whoever else changes a
// history or a checkpoint raises the token too: a new applier, an import or a rewind (FenceAppliers), and a move to
// another stream (ReplaceLanes). The old writer's next transaction finds another token, and fails with ErrFenced.
//
// Reason: a lease cannot do this, since a paused process does not know that it has lost one. And after a commit
// whose answer was lost, a writer cannot know whether it happened. So after a failed commit or ErrFenced, the only
// way on is to read the checkpoint again.
func (b Branch) RaiseFence(ctx context.Context, tx *pg.Tx, lane *Lane) error {
	raised, err := tx.Exists(ctx, fmt.Sprintf(`UPDATE cdcd.lane SET fence_token = fence_token + 1
		WHERE (branch, lane, fence_token) = (%s, %d, %d)`, b.literal(), lane.Number, lane.Fence))
	if err == nil && !raised {
		return ErrFenced
	}
	return err
}

// TakeLane ends any writer that a lane has left, fences it, and reads the checkpoint. The parked feeds that the caller
// is retrying keep their tickets.
func (b Branch) TakeLane(ctx context.Context, tx *pg.Tx, number int, kept Tickets) (Lane, error) {
	tx.Queue(pg.WriteLock(string(b), number).Evict(),
		fmt.Sprintf("INSERT INTO cdcd.lane (branch, lane) VALUES (%s, %d) ON CONFLICT DO NOTHING", b.literal(), number))
	// The update also waits for a commit that is still in flight.
	taken, err := pg.Query[Lane](ctx, tx, `UPDATE cdcd.lane SET fence_token = fence_token + 1
		WHERE branch = $1 AND lane = $2 RETURNING lane, fence_token, mark`, b, number)
	if err != nil {
		return Lane{}, err
	}
	if len(taken) == 0 { // the lanes have just been replaced
		return Lane{}, ErrFenced
	}
	lane := taken[0]
	b.voidTickets(tx, fmt.Sprintf("lane = %d AND NOT %s", number, kept.held()))
	// The tickets come first: a retry that has used its ticket up has also stored its position.
	if lane.Parked, err = b.tickets(ctx, tx, number); err != nil {
		return Lane{}, err
	}
	lane.State, err = b.state(ctx, tx, number)
	return lane, err
}

// FenceAppliers makes every applier of the branch wait for the transaction, and start afresh after it.
// It takes some feeds from whoever is retrying them.
//
// Lock order: pipelined transactions lock rows before the checkpoint, so it waits for them first, or the two deadlock.
func (b Branch) FenceAppliers(ctx context.Context, tx *pg.Tx, feeds []change.FeedID) error {
	tx.AllowWaiting()
	tx.Queue(pg.PipelinedLock(string(b)).Take(), `UPDATE cdcd.lane SET fence_token = fence_token + 1
		WHERE (branch, lane) IN (
			SELECT branch, lane FROM cdcd.lane WHERE branch = `+b.literal()+" ORDER BY lane FOR UPDATE)")
	b.voidTickets(tx, named(feeds))
	return tx.Run(ctx)
}

// LanesWithoutState returns the branch's lanes without their states.
func (b Branch) LanesWithoutState(ctx context.Context, tx *pg.Tx) ([]Lane, error) {
	return pg.Query[Lane](ctx, tx, "SELECT lane, fence_token, mark FROM cdcd.lane WHERE branch = $1 ORDER BY lane", b)
}

// Lanes returns the branch's lanes. They are of one moment if the transaction has a snapshot, or holds the fence.
func (b Branch) Lanes(ctx context.Context, tx *pg.Tx) ([]Lane, error) {
	lanes, err := b.LanesWithoutState(ctx, tx)
	if err != nil {
		return nil, err
	}
	for i := range lanes {
		lanes[i].State, err = b.state(ctx, tx, lanes[i].Number)
		if err != nil {
			return nil, err
		}
	}
	return lanes, nil
}

// ConsistentLanes returns the branch's lanes at one moment, in a transaction of its own.
func (b Branch) ConsistentLanes(ctx context.Context, conn *pg.Conn) ([]Lane, error) {
	tx := conn.Begin(pg.RepeatableRead)
	lanes, err := b.Lanes(ctx, tx)
	if err != nil {
		return nil, err
	}
	return lanes, tx.Commit(ctx)
}

func (b Branch) state(ctx context.Context, tx *pg.Tx, lane int) (change.State, error) {
	return b.StateMatching(ctx, tx, lane, "")
}

// StateMatching returns the entries of a lane's state whose keys match a regular expression.
func (b Branch) StateMatching(ctx context.Context, tx *pg.Tx, lane int, keys string) (change.State, error) {
	entries, err := pg.Query[struct {
		Key   string
		Value []byte
	}](ctx, tx, "SELECT key, value FROM cdcd.state WHERE branch = $1 AND lane = $2 AND key ~ $3", b, lane, keys)
	state := change.State{}
	for _, entry := range entries {
		state[entry.Key] = entry.Value
	}
	return state, err
}

// StateEntry returns one entry of a lane's state, or nil.
func (b Branch) StateEntry(ctx context.Context, tx *pg.Tx, lane int, key string) ([]byte, error) {
	found, err := pg.Query[struct{ Value []byte }](ctx, tx,
		"SELECT value FROM cdcd.state WHERE (branch, lane, key) = ($1, $2, $3)", b, lane, key)
	if len(found) == 0 {
		return nil, err
	}
	return found[0].Value, nil
}

// StoreState writes the changed entries of a lane's state.
func (b Branch) StoreState(tx *pg.Tx, lane int, changed change.State) {
	var removed, rows []string
	for key, value := range changed {
		if value == nil {
			removed = append(removed, key)
		} else {
			rows = append(rows, fmt.Sprintf(`(%s, %d, %s, decode('%s', 'base64'))`,
				b.literal(), lane, quote.Text(key), base64.StdEncoding.EncodeToString(value)))
		}
	}
	if removed != nil {
		tx.Defer(fmt.Sprintf("DELETE FROM cdcd.state WHERE (branch, lane) = (%s, %d) AND key IN (%s)",
			b.literal(), lane, quote.Texts(removed)))
	}
	if rows != nil {
		tx.Defer("INSERT INTO cdcd.state VALUES " + strings.Join(rows, ", ") +
			" ON CONFLICT (branch, lane, key) DO UPDATE SET value = excluded.value")
	}
}

// StoreProgress notes how far a batch has taken a lane.
func (b Branch) StoreProgress(tx *pg.Tx, lane int, batch *change.Batch) {
	if len(batch.Listed) > 0 {
		tx.Defer(fmt.Sprintf("UPDATE cdcd.lane SET listed = listed || %s WHERE (branch, lane) = (%s, %d)",
			jsonLiteral(batch.Listed), b.literal(), lane))
	}
	tx.Defer(fmt.Sprintf(`UPDATE cdcd.lane SET source_time = %s, lag = '%d ms', expires = %s, written = clock_timestamp()
		WHERE (branch, lane) = (%s, %d)`,
		quote.Instant(batch.Time), batch.Lag.Milliseconds(), quote.Instant(batch.Expires), b.literal(), lane))
}

// StoreMark notes where a lane is in Kafka.
func (b Branch) StoreMark(tx *pg.Tx, lane int, mark json.RawMessage) {
	tx.Defer(fmt.Sprintf("UPDATE cdcd.lane SET mark = %s WHERE (branch, lane) = (%s, %d)",
		jsonOrNull(mark), b.literal(), lane))
}

// EndAllRetries takes every parked feed from whoever is retrying it, so that its position stays as it is read next.
func (b Branch) EndAllRetries(ctx context.Context, conn *pg.Conn) error {
	tx := conn.Begin(pg.ReadCommitted)
	b.voidTickets(tx, "true")
	return tx.Commit(ctx)
}

// ReplaceLanes moves the branch to another stream, in a transaction of its own. It gets a lane for each mark, all
// with the same state, and its feeds are spread over them by their groups. The old lanes must be as they were read, and
// whoever wrote them is fenced.
func (b Branch) ReplaceLanes(
	ctx context.Context, conn *pg.Conn, old []Lane, state change.State, marks []json.RawMessage,
	groups map[change.FeedID]int,
) error {
	tx := conn.Begin(pg.ReadCommitted)
	var fence int64
	for _, lane := range old {
		if err := b.RaiseFence(ctx, tx, &lane); err != nil {
			return err
		}
		fence = max(fence, lane.Fence+1)
	}
	ofBranch := "branch = " + b.literal()
	listed, err := tx.Exec(ctx, `SELECT coalesce(jsonb_object_agg(key, day), '{}')
		FROM (SELECT key, min(value) AS day FROM cdcd.lane, jsonb_each_text(listed) WHERE `+ofBranch+" GROUP BY key) least")
	if err != nil {
		return err
	}
	tx.Defer("DELETE FROM cdcd.lane WHERE "+ofBranch, "DELETE FROM cdcd.state WHERE "+ofBranch)
	for number, mark := range marks {
		tx.Defer(fmt.Sprintf("INSERT INTO cdcd.lane (branch, lane, fence_token, mark, listed) VALUES (%s, %d, %d, %s, %s)",
			b.literal(), number, fence, jsonOrNull(mark), quote.Text(listed.Text(0))))
		b.StoreState(tx, number, state)
	}
	// Marks, and the steps that a feed had yet to catch up on, belong to the old stream.
	tx.Defer(fmt.Sprintf(`UPDATE cdcd.target SET lane = 0, behind_mark = NULL, behind_day = NULL,
			ticket = NULL, parked_time = NULL, parked_expires = NULL, %s
		WHERE %s`, noCause, ofBranch),
		"UPDATE cdcd.day SET mark = NULL FROM cdcd.target WHERE id = target AND mark IS NOT NULL AND "+ofBranch)
	for name, group := range groups {
		tx.Defer(fmt.Sprintf("UPDATE cdcd.target SET lane = %d WHERE %s AND name = %s",
			group%len(marks), ofBranch, quote.Text(name)))
	}
	return tx.Commit(ctx)
}
