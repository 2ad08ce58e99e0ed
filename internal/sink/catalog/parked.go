package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// A parked feed is written by another connection than its lane's, which must not outlast its right to.
//
// Invariant: a transaction changes a parked feed only if the feed still has the ticket that it was parked with.
//
// Order: such a transaction takes the feed's pg.AsideLock, and checks the ticket at its beginning and, holding the
// feed's row, at its end (CheckTickets). Whoever takes the feed over voids the ticket before reading where the feed is:
// a new applier of the lane (TakeLane), an operator's command (FenceAppliers), or a move to another stream.
//
// Reason: the lane's fence cannot serve, since every batch of the other feeds raises it. And holding the row only at
// the end lets a retry take an hour without keeping anyone waiting.

// Tickets holds those of some parked feeds. A void ticket is 0.
type Tickets map[change.FeedID]int64

// Of returns those of some feeds.
func (t Tickets) Of(feeds []change.FeedID) Tickets {
	some := Tickets{}
	for _, feed := range feeds {
		if ticket, held := t[feed]; held {
			some[feed] = ticket
		}
	}
	return some
}

// rows spells them as a list of (name, ticket), which is never empty.
func (t Tickets) rows() string {
	rows := []string{"('', -1)"}
	for name, ticket := range t {
		rows = append(rows, fmt.Sprintf("(%s, %d)", quote.Text(name), ticket))
	}
	return strings.Join(rows, ", ")
}

// holding returns the condition on cdcd.target for the branch's feeds that still have some tickets.
func (b Branch) holding(tickets Tickets) string {
	return fmt.Sprintf("branch = %s AND %s", b.literal(), tickets.held())
}

// held is the condition on cdcd.target that a feed has one of the tickets. They are random, so a ticket names its feed.
func (t Tickets) held() string {
	numbers := []string{"-1"}
	for _, ticket := range t {
		numbers = append(numbers, strconv.FormatInt(ticket, 10))
	}
	return "ticket = ANY ('{" + strings.Join(numbers, ",") + "}'::bigint[])"
}

// Park leaves some feeds out of their lane. Unless one was parked already, its time is taken to be that of the last
// commit.
func (b Branch) Park(tx *pg.Tx, tickets Tickets) {
	tx.Defer(fmt.Sprintf(`UPDATE cdcd.target t SET ticket = given.ticket,
			parked_time = coalesce(parked_time, own_time, l.source_time),
			parked_expires = CASE WHEN parked_time IS NOT NULL THEN parked_expires
				WHEN own_time IS NOT NULL THEN own_expires ELSE l.expires END
		FROM cdcd.lane l, (VALUES %s) given (name, ticket)
		WHERE (l.branch, l.lane) = (t.branch, t.lane) AND t.branch = %s AND t.name = ANY (ARRAY[given.name])`,
		tickets.rows(), b.literal()))
}

// Unpark gives them back.
func (all Feeds) Unpark(tx *pg.Tx) {
	all.update(tx, "ticket = NULL, parked_time = NULL, parked_expires = NULL, "+noCause)
}

const noCause = "halted = NULL, waiting = NULL, blocked = false"

// SetCause says why some feeds are parked, if they still have their tickets.
func (b Branch) SetCause(tx *pg.Tx, tickets Tickets, trouble change.Trouble, reason string) {
	halted, waiting := "", reason
	if trouble.Stops() {
		halted, waiting = reason, ""
	}
	tx.Defer(fmt.Sprintf(`UPDATE cdcd.target SET halted = %s, waiting = %s, blocked = %t
		WHERE %s`, quote.TextOrNull(halted), quote.TextOrNull(waiting),
		trouble == change.Blocked || trouble == change.Tied, b.holding(tickets)))
	if trouble == change.Damaged { // the transaction that found this has been rolled back
		tx.Defer(fmt.Sprintf(`UPDATE cdcd.history h SET damaged = true FROM cdcd.target t
			WHERE t.history_key = h.history_key AND %s`, b.holding(tickets)))
	}
}

// SetParkedTime notes how far a batch has taken parked feeds.
func (all Feeds) SetParkedTime(tx *pg.Tx, batch *change.Batch) {
	all.update(tx, "parked_time = %s, parked_expires = %s", quote.Instant(batch.Time), quote.Instant(batch.Expires))
}

// NearExpiry reports whether one of some parked feeds has used up three quarters of the time for which the log keeps
// its position.
func (b Branch) NearExpiry(ctx context.Context, tx *pg.Tx, tickets Tickets) (bool, error) {
	return tx.Exists(ctx, fmt.Sprintf(`SELECT FROM cdcd.target JOIN cdcd.lane USING (branch, lane)
		WHERE %s AND parked_expires - (source_time + lag) < (parked_expires - parked_time) / 4`, b.holding(tickets)))
}

// CheckTickets returns ErrFenced unless the feeds have those. With hold, it keeps them so until the transaction ends.
func (b Branch) CheckTickets(ctx context.Context, tx *pg.Tx, tickets Tickets, hold bool) error {
	query := "SELECT FROM cdcd.target WHERE " + b.holding(tickets)
	if hold {
		query += " FOR NO KEY UPDATE"
	}
	found, err := tx.Exec(ctx, query)
	if err == nil && found.Affected != int64(len(tickets)) {
		return ErrFenced
	}
	return err
}

// VoidTickets uses some up, so that no later attempt can repeat what the transaction does.
func (b Branch) VoidTickets(tx *pg.Tx, tickets Tickets) {
	b.voidTickets(tx, tickets.held())
}

// voidTickets takes the parked feeds that meet a condition from whoever is retrying them.
func (b Branch) voidTickets(tx *pg.Tx, condition string) {
	which := fmt.Sprintf("branch = %s AND ticket <> 0 AND %s", b.literal(), condition)
	tx.Defer(pg.EvictAsides("SELECT id FROM cdcd.target WHERE "+which), "UPDATE cdcd.target SET ticket = 0 WHERE "+which)
}

// EndRetries ends the attempts that are under way on some feeds.
func (b Branch) EndRetries(tx *pg.Tx, names []change.FeedID) {
	ids := fmt.Sprintf("SELECT id FROM cdcd.target WHERE branch = %s AND %s", b.literal(), named(names))
	tx.Defer(pg.EvictAsides(ids))
}

// EndRetries ends the attempts that are under way on any feed of the history.
func (h HistoryRef) EndRetries(tx *pg.Tx) { tx.Defer(pg.EvictAsides(h.feeds())) }

func named(names []change.FeedID) string {
	return "name = ANY (ARRAY[" + quote.Texts(names) + "]::text[])"
}

// tickets returns those of a lane's parked feeds.
func (b Branch) tickets(ctx context.Context, tx *pg.Tx, lane int) (Tickets, error) {
	rows, err := pg.Query[struct {
		Name   change.FeedID
		Ticket int64
	}](ctx, tx, "SELECT name, ticket FROM cdcd.target WHERE branch = $1 AND lane = $2 AND ticket IS NOT NULL", b, lane)
	tickets := Tickets{}
	for _, row := range rows {
		tickets[row.Name] = row.Ticket
	}
	return tickets, err
}

// Behind says where a feed that is behind its lane in Kafka goes on.
type Behind struct {
	Mark json.RawMessage
	// Day is the first day whose steps count; those of earlier days are in the history already.
	Day change.Period
}

// SetBehind notes where the feeds go on, or with nil that they have caught up.
func (all Feeds) SetBehind(tx *pg.Tx, behind *Behind) {
	mark, day := "NULL", "NULL"
	if behind != nil {
		mark, day = jsonOrNull(behind.Mark), quote.Text(behind.Day.Date())
	}
	all.update(tx, "behind_mark = %s, behind_day = %s", mark, day)
}

// Straggler is a feed that is behind its lane in Kafka.
type Straggler struct {
	Name change.FeedID
	Lane int
	Behind
	// Halted is the fault that keeps it from catching up, or empty. Blocked is set if a lock does.
	Halted  string
	Blocked bool
	// FirstOpen is its first day that is not complete, or 0.
	FirstOpen change.Period
}

// Stragglers lists the branch's feeds that are behind their lanes.
func (b Branch) Stragglers(ctx context.Context, tx *pg.Tx) ([]Straggler, error) {
	return pg.Query[Straggler](ctx, tx, `
		SELECT name, lane, behind_mark, extract(epoch FROM behind_day)::bigint, coalesce(halted, ''), blocked,
			coalesce(extract(epoch FROM complete_through + 1)::bigint, 0)
		FROM cdcd.target WHERE branch = $1 AND behind_day IS NOT NULL`, b)
}

// AnyAtWork reports whether a parked feed is getting on: it has no fault, and no session is in its way.
func (b Branch) AnyAtWork(ctx context.Context, tx *pg.Tx) (bool, error) {
	return tx.Exists(ctx, "SELECT FROM cdcd.target WHERE ticket IS NOT NULL AND halted IS NULL AND NOT blocked "+
		"AND branch = "+b.literal())
}
